"""Finds a text table's separator, and splits it, whichever program or logger saved it."""

import re
from dataclasses import dataclass
from unicodedata import normalize

from dotswarm._common.wording import counted

from . import log_lines
from .grid import Grid
from .hints import Hints
from .kinds import DRESSING, SPREADSHEET_ERROR
from .notes import Notes
from .text import last_lines, replace_all

_COMMENT = re.compile(rf"^ *(?!{SPREADSHEET_ERROR})#.*", re.MULTILINE)
_OPENING_COMMENTS = re.compile(rf"(?:\s*(?!{SPREADSHEET_ERROR})#+(.*))++")
# A number as an East Asian keyboard types it.
_FULL_WIDTH = re.compile("[\uff0b\uff0d]?[\uff10-\uff19][\uff0e\uff10-\uff19]*")
_NESTED = re.compile(r"\s*+\[(?:\s*+\[[^\[\]]*+\]\s*+,?)++\s*+\]\s*+\Z")
_INNER_LIST = re.compile(r"\[([^\[\]]*+)\]")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=\n)')


@dataclass(frozen=True)
class Split:
    """A table's cells, with what its lines held beside them."""

    grid: Grid
    stamps: list[str] | None  # The time that a logger put before each line.
    names: list[str] | None  # The columns' names, if each value came with its own.
    comment: list[str]  # The cells of the last comment above the table, which may be its header.


def split_table(text: str, hints: Hints, notes: Notes) -> Split:
    """Split a table into cells. A # starts a comment line."""
    opening = _OPENING_COMMENTS.match(text)
    if "#" in text and (comments := sum(1 for _ in _COMMENT.finditer(text))):
        notes.skipped.append(counted(comments, "comment line"))
        text = replace_all(_COMMENT, "", text)
    if not text.isascii():
        text = replace_all(_FULL_WIDTH, lambda found: normalize("NFKC", found[0]), text)
    text, separator = declared_separator(_without_nesting(text))
    text, stamps = log_lines.strip_prefixes(text, notes)
    if table := log_lines.tabulate_pairs(text, notes):
        return Split(Grid(table[0], "\t", notes.file), stamps, table[1], [])
    text = log_lines.strip_tags(text, stamps is not None, notes)
    separator = separator or find_separator(text, hints, notes.file)
    # Between spaces, any sentence with the right count of words would pass for a header.
    comment = opening[1].split(separator) if opening and separator != " " else []
    return Split(Grid(text, separator, notes.file), stamps, None, [c.strip() for c in comment])


def declared_separator(text: str) -> tuple[str, str | None]:
    """Return a text without Excel's first line `sep=;`, and the separator that it names."""
    found = _EXCEL_HINT.match(text)
    return (text[found.end() :], found[1]) if found else (text, None)


def _without_nesting(text: str) -> str:
    """Give each row of `[[1, 2], [3, 4]]`, as JSON, Python and NumPy print it, a plain line."""
    if not _NESTED.match(text):
        return text
    rows = (" ".join(found[1].split()) for found in _INNER_LIST.finditer(text))
    return "".join(row + "\n" for row in rows)


def find_separator(text: str, hints: Hints, name: str) -> str:
    """Return the separator that most of a table's last lines have."""
    lines, decimal = [re.sub(r'"[^"]*"', "0", line) for line in last_lines(text)], hints.decimal
    if decimal == "," and re.search(r'"[ \t]*,[ \t]*"', text[:10_000]):
        return ","
    for separator in ";|,\t" if decimal != "," else ";|\t":
        if 2 * sum(separator in line for line in lines) > len(lines):
            # Between tabs, a comma is a decimal mark.
            tabbed = separator == "," and all(re.search(r"[^,\s] *\t", line) for line in lines)
            if separator == "," and not tabbed and not decimal and _spaced_commas(lines[-1]):
                raise hints.decimal_doubt(
                    f"{name}: in {lines[-1][:30]!r}, commas may separate values or mark decimals."
                )
            return "\t" if tabbed else separator
    if 2 * sum(" " in line and not _has_unit(line) for line in lines) > len(lines):
        return " "
    return "\t" if decimal == "," else ","


def _has_unit(line: str) -> bool:
    """Say whether a line is one number with its unit, as in `12 mV`."""
    parts = DRESSING.fullmatch(line)
    return bool(parts and (parts["unit"] or parts["currency"]))


def _spaced_commas(line: str) -> bool:
    """Say whether a line reads as space-separated numbers, in which commas are decimal."""
    number = r"[+-]?\d+(?:,\d+)?(?:[eE][+-]?\d+)?"
    return bool(re.fullmatch(rf"{number}(?:\s+{number})++", line))
