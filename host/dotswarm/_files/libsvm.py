"""LIBSVM's files, which scikit-learn parses: a label a line, and index:value for each nonzero."""

import io
import re
from pathlib import Path

from dotswarm._common.errors import InputError

from .binary import MAX_SIDE, check_sides
from .tables import Table

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LINE = re.compile(rf"({_NUMBER})(?:\s+qid:[0-9]+)?((?:\s+[0-9]{{1,18}}:{_NUMBER})*)")
_SAMPLE_BYTES = 1_000_000


def is_libsvm(text: str) -> bool:
    """Say whether one of the text's first lines is in LIBSVM's format."""
    lines = (line.partition("#")[0].strip() for line in text[:_SAMPLE_BYTES].split("\n", 20))
    return any((found := _LINE.fullmatch(line)) and found[2] for line in lines)


def read(text: str, path: Path) -> Table:
    """Parse a LIBSVM file into a sparse table, with the labels as its targets.

    Columns count from 1, unless an index is 0.
    """
    from scipy.sparse import csr_array  # Both are slow to import.
    from sklearn.datasets import load_svmlight_file

    stream = io.BytesIO(text.encode())
    try:
        matrix, labels = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        line = stream.getvalue().count(b"\n", 0, stream.tell() - 1) + 1
        raise InputError(
            f"{path}, line {line} is not LIBSVM's ({str(error)[:80].rstrip('.')}). Give a label, "
            f"and then pairs such as 3:0.5, with rising indices up to {MAX_SIDE:,}."
        ) from None
    first = int(matrix.indices.min() > 0)
    shape = len(labels), matrix.shape[1] - first
    check_sides(shape, path)
    values = csr_array((matrix.data, matrix.indices - first, matrix.indptr), shape)
    return Table(values, targets=labels, target="the labels", first_index=first)
