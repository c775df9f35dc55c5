"""LIBSVM's files: on each line a label, and then index:value for each entry that is not zero."""

import re
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError

from .binary import check_sides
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

    Columns count from 1, unless an index is 0. Their names are their indices.
    """
    from scipy.sparse import csr_array  # SciPy is slow to import.

    labels, lines, pairs = [], [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.partition("#")[0].strip():
            if not (found := _LINE.fullmatch(line)):
                raise InputError(
                    f"{path}, line {number}: {line[:30]!r} is not LIBSVM's. Give a label, and "
                    "then pairs such as 3:0.5."
                )
            labels.append(float(found[1]))
            lines.append(number)
            pairs.append(np.array(found[2].replace(":", " ").split(), np.float64))
    indices, values = np.concatenate(pairs).reshape(-1, 2).T
    first, end = int(indices.min() > 0), int(indices.max()) + 1
    check_sides((len(labels), end - first), path)
    rows = np.repeat(np.arange(len(labels)), [len(own) // 2 for own in pairs])
    cells, counts = np.unique(rows * end + indices.astype(np.int64), return_counts=True)
    if counts.max() > 1:
        row, index = divmod(int(cells[counts.argmax()]), end)
        raise InputError(f"{path}, line {lines[row]}: index {index} comes twice. Keep one.")
    matrix = csr_array(
        (values, (rows, indices.astype(np.int64) - first)), (len(labels), end - first)
    )
    names = [str(index) for index in range(first, end)]
    return Table(matrix, [], names, np.array(labels), "the labels", has_absent_zeros=True)
