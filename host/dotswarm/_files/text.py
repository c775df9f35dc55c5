"""Decodes a text file and splits it into rows of cells, whichever program saved it."""

import codecs
import csv
import io
import re
from dataclasses import dataclass

from dotswarm._common.errors import InputError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_LINES = 50
# A spreadsheet's error values, such as #N/A and #DIV/0!, start with # too.
SPREADSHEET_ERROR = r"#(?:N/[A-Z]\b|[A-Z0-9/¡]+[!?]|#+(?=[,;\t]))"
_COMMENT = re.compile(rf"^ *(?!{SPREADSHEET_ERROR})#.*", re.MULTILINE)


@dataclass(frozen=True)
class Row:
    """The cells of one row, with its line number from 1."""

    line: int
    cells: list[str]


def decode(data: bytes, name: str) -> str:
    """Decode a text file's bytes, guessing the encoding, and normalize its line ends."""
    encoding = next((encoding for bom, encoding in _BOMS if data.startswith(bom)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError:
        # Digits and separators are the same in every one-byte code page.
        text = "\0" if encoding else data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(
            f"{name} is neither text nor a .npy, .npz or .mat file. Save it as CSV or .npy."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def split_rows(text: str, name: str, decimal: str | None) -> tuple[list[Row], str]:
    """Return the rows that hold anything, and their separator. A # starts a comment line."""
    text = _COMMENT.sub("", text)
    if hint := re.match(r'"?sep=(.)"?\n', text):
        separator, text = hint[1], text[hint.end() - 1 :]
    else:
        separator = _separator(text, name, decimal)
    return rows_of(text, separator, name), separator


def rows_of(text: str, separator: str, name: str) -> list[Row]:
    """Split text into its non-empty rows, by CSV's rules. " " stands for any run of white space."""
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"{name}, line {reader.line_num}: {error}. Check its quotes and separators."
        ) from None
    return [row for row in rows if any(row.cells)]


def _separator(text: str, name: str, decimal: str | None) -> str:
    # Titles and headers may hold any character, so the last lines decide.
    lines = text.rstrip().rsplit("\n", _SAMPLE_LINES)[-_SAMPLE_LINES:]
    lines = [re.sub(r'"[^"]*"', "0", line).strip() for line in lines if re.search(r"\d", line)]
    if decimal == "," and any(re.search(r'"\s*,\s*"', line) for line in text.split("\n", 9)):
        return ","
    for separator in ";|,\t" if decimal != "," else ";|\t":
        if 2 * sum(separator in line for line in lines) > len(lines):
            # Between tabs, a comma is a decimal mark.
            tabbed = separator == "," and all(re.search(r"[^,\s] *\t", line) for line in lines)
            if separator == "," and not tabbed and not decimal and _spaced_commas(lines):
                raise InputError(
                    f"{name}: in {lines[-1][:30]!r}, commas may separate values or mark decimals. "
                    "Name the decimal mark with --decimal=, or --decimal=."
                )
            return "\t" if tabbed else separator
    if 2 * sum(" " in line for line in lines) > len(lines):
        return " "
    return "\t" if decimal == "," else ","


def _spaced_commas(lines: list[str]) -> bool:
    """Say whether the last line reads as space-separated numbers, in which commas are decimal."""
    words = lines[-1].split()
    return len(words) > 1 and all(re.fullmatch(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?", w) for w in words)
