"""Matches the names of columns and rows between files and options."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed

# A capital starts a word, as in rttMs and RTTMs, but not within a unit such as mS or uSec.
_WORD_START = re.compile(
    r"(?<=[a-z])(?=[A-Z])(?!(?<=[mun])(?<![A-Za-z].)S(?:ecs?)?(?![a-z]))|(?<=[A-Z])(?=[A-Z][a-z])"
)


def fold(name: str) -> str:
    """Return a name without its case, and in one of Unicode's spellings."""
    return unicodedata.normalize("NFKC", name).casefold()


def words_of(name: str) -> list[str]:
    """Split a name such as `FromNodeId` or `Time (s)` into words in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", fold(_WORD_START.sub(" ", name)))


def find_column(wanted: str, names: list[str], width: int, file: str) -> int:
    """Return the index of the column with this name or this number from 1; for "", the last."""
    if not wanted:
        return width - 1
    for own, known in ((wanted, names), (fold(wanted), [*map(fold, names)])):
        if known.count(own) == 1:
            return known.index(own)
    if wanted.isascii() and wanted.isdigit() and len(wanted) < 10 and 0 < int(wanted) <= width:
        return int(wanted) - 1
    choices = f", or one of {listed(map(repr, names))}" if names else ""
    raise InputError(
        f"{file} has no one column {wanted!r}. Give a number from 1 to {width}{choices}."
    )


def order_by_name(
    own: Sequence[str], wanted: Sequence[str], file: str, remedy: str, spare: bool = False
) -> list[int]:
    """Return the index in `own` of each `wanted` name, or raise InputError with those that differ.

    Names that match nothing exactly are matched whatever their case. With `spare`, `own` may have
    more names.
    """
    if list(own) == list(wanted):
        return list(range(len(own)))
    have, want = list(own), list(wanted)
    if not set(want) <= set(have):
        have, want = [*map(fold, own)], [*map(fold, wanted)]
    has, wants = Counter(have), Counter(want)
    faults = {
        "lacks": [name for name, key in zip(wanted, want, strict=True) if key not in has],
        "also has": [n for n, key in zip(own, have, strict=True) if not (spare or key in wants)],
        "cannot tell apart": [key for key in wants if max(has[key], wants[key]) > 1],
    }
    told = [f"{verb} {listed(map(repr, names), 4)}" for verb, names in faults.items() if names]
    if told:
        raise InputError(f"{file} {', and '.join(told)}. {remedy}")
    places = {key: index for index, key in enumerate(have)}
    return [places[key] for key in want]
