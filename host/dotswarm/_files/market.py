"""Matrix Market files. SciPy parses them, once their header is known to be sane."""

import io
import re
from pathlib import Path

from dotswarm._common.errors import InputError

from .binary import check_sides
from .tables import Table
from .text import replace_all

_BANNER = re.compile(r"%MatrixMarket\b", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*%.*", re.MULTILINE)
_PLUS = re.compile(r"(?<!\S)\+")
_NUMBERS = {
    "integer": r"-?[0-9]+",
    "real": r"-?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf(?:inity)?)",
}


def is_market(text: str) -> bool:
    """Say whether the text has a Matrix Market banner near its start."""
    return bool(_BANNER.search(text, 0, 1000))  # Even after stray text, it is not a table.


def read(text: str, path: Path) -> Table:
    """Parse a Matrix Market file. Its rows and columns count from 1."""
    from scipy.io import mminfo, mmread  # SciPy is slow to import.

    words = text.lstrip().partition("\n")[0].lower().split()[1:]
    if "complex" in words:
        raise InputError(f"{path} is complex. Save its real and imaginary parts separately.")
    # The parser takes neither a plus sign nor Fortran's exponent, which files do have.
    body = replace_all(_PLUS, "", _COMMENT.sub("", text).lower()).replace("d", "e")
    data = f"%%MatrixMarket {' '.join(words)}{body}\n".encode()
    try:
        rows, columns, entries, form, field, symmetry = mminfo(io.BytesIO(data))
        check_sides((rows, columns), path)
        if entries > len(data) or not rows * columns or (symmetry != "general" and rows != columns):
            raise ValueError(f"its entries do not fit the declared shape {(rows, columns)}")
        _check_lines(body, form, field)
        matrix = mmread(io.BytesIO(data))
    except (ValueError, OverflowError, RuntimeError) as error:
        if isinstance(error, InputError):
            raise
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is not valid Matrix Market: {cause}. Save it again.") from None
    return Table(matrix, first_index=1)


def _check_lines(body: str, form: str, field: str) -> None:
    """Raise ValueError for a malformed entry, since SciPy's parser would read 1,5 as 1."""
    parts = ["[0-9]+"] * 2 if form == "coordinate" else []
    if field != "pattern":
        parts.append(_NUMBERS.get(field, _NUMBERS["real"]))
    entry = "[ \t]+".join(parts)
    odd = re.compile(rf"\n(?![ \t]*(?:{entry}[ \t]*)?(?:\n|\Z))(.*)")
    if found := odd.search(body, len(body) - len(body.lstrip())):
        line = body.count("\n", 0, found.end()) + 1
        raise ValueError(f"line {line} ({found[1].strip()[:30]!r}) is not an entry of its kind")
