"""Tells what kind of thing a cell of text holds: a number, a time, a gap or a label."""

import re
from functools import lru_cache

import numpy as np

from dotswarm._numeric.arrays import Array

# A kind is a set of these flags. A cell has one of the first five, unless it is empty.
NUMBER, TRUTH, TIME, MISSING, TEXT = 1, 2, 4, 8, 16
WORD = 32  # Of TEXT or MISSING: it has no digit, and could be a label or a missing reading.
POINT, COMMA, EXPONENT = 64, 128, 256  # What a number has in it.
NEEDS_POINT, NEEDS_COMMA = 512, 1024  # It is a number only with this decimal mark.
DRESSED = 2048  # It has more than Python would read: spaces, a unit, an accountant's sign.
LONG = 4096  # It is an integer that float64 may not hold.

BETWEEN_CELLS = "\0"  # No text holds it, once its lines are cleaned.
# A spreadsheet's error values, such as #N/A and #DIV/0!, start with # as comments do.
SPREADSHEET_ERROR = r"#(?:N/[A-Z]\b|[A-Z0-9/¡]+[!?]|#+(?=[,;\t]))"
SPACES = "[ \u00a0\u202f\u2009'\u2019]"
UNIT = (
    r"(?:%(?:RH)?|Â?°\s?[CF]?|℃|[hk]?Pa|m?bar|[mk]?V|mA|[mk]?Wh?|pp[mb]|lux|lx|dB[Am]?|[mµu]s|[mck]m|"
    r"[µu][AVT]|k?(?:[Oo]hm|Ω)|km/h|mph|psi|dps|kg|k?Hz|rpm|m/s[²2]?|\*[CF]|"
    # Right after a whole number, a letter is more likely part of a label, as in 12A.
    r"(?:(?<!\d)|(?<=\.\d)|(?<=\.\d\d))[ACFKgms])"
)
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0", "on": "1", "off": "0"}
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|"
    rf"\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} +\d\d?(?:,? \d{{4}})?)"
)
# As `date` and C's ctime write a time.
CTIME = rf"[A-Z][a-z]{{2}} {_MONTH} +\d\d? \d\d:\d\d:\d\d(?: [A-Z]{{3,4}})? \d{{4}}"
CLOCK = r"\d{1,3}:\d\d?(?::\d\d?)?"
HALF_DAY = r"\s?[AaPp][Mm]\b"
ZONE = r" ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d)\b|[+-]\d\d\b"  # PostgreSQL writes +02.

CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|(?:USD|EUR|GBP|CHF|JPY|kr|zł)(?![A-Za-z]))"
DRESSING = re.compile(
    rf"(?P<bracket>\((?=.*(?:[.,]|{CURRENCY})))?(?P<sign>[+\-\u2212])?"
    rf"(?:(?P<currency>{CURRENCY})\s*(?P<inner>[\-\u2212])?)?"
    rf"(?P<digits>[0-9.,]++(?:{SPACES}[0-9.,]++)*+(?:[eE][+\-\u2212]?[0-9]+)?)"
    rf"(?P<trailing>-)?\s?(?P<unit>{CURRENCY}|{UNIT})?(?(bracket)\))"
)
_SPELLINGS = [
    re.compile(
        rf"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}|{SPACES})[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+\-\u2212]?[0-9]+)?"
    )
    for mark, group in ((".", ","), (",", r"\."))
]
_PLAIN = re.compile(r"[0-9eE+\-.,]+")
_TIME = re.compile(
    rf"{CTIME}|{DATE}|\d{{4}}-\d\d|"
    rf"(?:{DATE}(?:T|,? +))?{CLOCK}(?:[.,:]\d+)?(?:{HALF_DAY})?(?:{ZONE})?"
)
_MISSING = re.compile(
    rf"(?i:[+-]?nan(\(\w*\))?|<?n[./]?a\.?>?|nat|null|ovf|[+-]?inf(inity)?|-+|[\u2013\u2014?.]|\\N)"
    rf"|{SPREADSHEET_ERROR}"
)
_MISSING_WORD = re.compile(
    r"(?i)none|nil|unavailable|unknown|undefined|missing|err(or)?|fail(ed)?|fault|invalid|"
    r"time ?out|offline|no ?data|overflow"
)
# A leading zero shows that 0,123 has no thousands; other digits are all alike.
_LEADING_ZERO = re.compile(r"0(?<![0-9.,]0)")
_SHAPES = str.maketrans("\x01023456789", "0111111111")


def kinds_of(cells: str) -> Array:
    """Return the kind of each of some cells, which are joined by BETWEEN_CELLS."""
    # Cells that differ only in their digits are of one kind, so a column has few to work out.
    shapes = _LEADING_ZERO.sub("\x01", cells.replace("\x01", "\x02")).translate(_SHAPES)
    return np.fromiter(map(kind_of, shapes.split(BETWEEN_CELLS)), np.uint16)


@lru_cache(4096)
def kind_of(cell: str) -> int:
    """Return the flags that describe a cell, or 0 if it is empty."""
    if not cell:
        return 0
    if kind := _number_kind(cell):
        return kind
    if cell.lower() in TRUTHS:
        return TRUTH
    if _MISSING.fullmatch(cell):
        return MISSING
    if _MISSING_WORD.fullmatch(cell):
        return MISSING | WORD
    if _TIME.fullmatch(cell):
        return TIME
    return TEXT if re.search(r"\d", cell) else TEXT | WORD


def _number_kind(cell: str) -> int:
    if not (parts := DRESSING.fullmatch(cell)):
        return 0
    digits = parts["digits"].removesuffix(",")  # A comma at the end is no decimal mark.
    with_point, with_comma = (spelling.fullmatch(digits) for spelling in _SPELLINGS)
    signs = sum(parts[name] is not None for name in ("bracket", "sign", "inner", "trailing"))
    if not (with_point or with_comma) or signs > 1:
        return 0
    flags = {
        POINT: "." in digits,
        COMMA: "," in digits,
        EXPONENT: "e" in digits.lower(),
        NEEDS_POINT: not with_comma,
        NEEDS_COMMA: not with_point,
        DRESSED: parts["trailing"] or digits != parts["digits"] or not _PLAIN.fullmatch(cell),
        LONG: len(digits) > 15 and digits.isdigit(),
    }
    return NUMBER | sum(flag for flag, applies in flags.items() if applies)
