"""LIBSVM's files, which scikit-learn parses: a label a line, and index:value for each nonzero."""

import io
import re
from pathlib import Path
from typing import Any

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Array

from .binary import MAX_SIDE, check_sides
from .tables import Table
from .text import lines_of

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LINE = re.compile(rf"({_NUMBER})(?:\s+qid:[0-9]+)?((?:\s+[0-9]{{1,18}}:{_NUMBER})*)")
_INDEX = re.compile(r"([0-9]{1,18}):")
_SAMPLE_BYTES = 1_000_000


def is_libsvm(text: str) -> bool:
    """Say whether one of the text's first lines is in LIBSVM's format."""
    lines = (line.partition("#")[0].strip() for line in text[:_SAMPLE_BYTES].split("\n", 20))
    return any((found := _LINE.fullmatch(line)) and found[2] for line in lines)


def read(text: str, path: Path) -> Table:
    """Parse a LIBSVM file into a sparse table, with the labels as its targets.

    Columns count from 1, unless an index is 0.
    """
    from scipy.sparse import csr_array  # It is slow to import.

    try:
        matrix, labels = _parse(text, path)
    except InputError:  # scikit-learn takes only rising indices. Most files have them.
        matrix, labels = _parse("\n".join(map(_sorted, lines_of(text))), path)
    first = int(matrix.indices.min() > 0)
    shape = len(labels), matrix.shape[1] - first
    check_sides(shape, path)
    values = csr_array((matrix.data, matrix.indices - first, matrix.indptr), shape)
    return Table(values, targets=labels, target="the labels", first_index=first)


def _parse(text: str, path: Path) -> tuple[Any, Array]:
    from sklearn.datasets import load_svmlight_file  # It is slow to import.

    stream = io.BytesIO(text.encode())
    try:
        matrix, labels = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        line = stream.getvalue().count(b"\n", 0, stream.tell() - 1) + 1
        cause = "an index comes twice" if "unique" in str(error) else str(error)[:80].rstrip(".")
        raise InputError(
            f"{path}, line {line} is not LIBSVM's ({cause}). Give a label, and then pairs such "
            f"as 3:0.5, with distinct indices up to {MAX_SIDE:,}."
        ) from None
    return matrix, labels


def _sorted(line: str) -> str:
    """Return a line with its pairs in the order of their indices, after its label and any qid."""

    def index(word: str) -> int:
        return int(found[1]) if (found := _INDEX.match(word)) else -1

    words = line.partition("#")[0].split()
    return " ".join(words[:1] + sorted(words[1:], key=index))
