"""Turns one variable of a .mat file into a .npz, from standard input to standard output.

It is a program of its own, because a damaged file can crash SciPy's reader.
"""

import io
import sys

import numpy as np
from scipy import sparse
from scipy.io import loadmat

if __name__ == "__main__":
    name, packed = sys.argv[1], io.BytesIO()
    matrix = loadmat(io.BytesIO(sys.stdin.buffer.read()), variable_names=[name])[name]
    if sparse.issparse(matrix):
        sparse.save_npz(packed, matrix, compressed=False)
    else:
        np.savez(packed, matrix)
    sys.stdout.buffer.write(packed.getvalue())
