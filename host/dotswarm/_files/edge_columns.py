"""Finds the columns of an edge list's sources, targets and weights."""

from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed

from .clocks import is_clock_name
from .headers import INDEX_NAMES
from .kinds import NUMBER, TEXT, TIME
from .names import find_column, fold, words_of
from .notes import Notes
from .sheets import Sheet

# The words for each end: first those that mean nothing else, and then the weaker ones.
_SOURCES = {"source", "src", "from"}, {"origin", "start", "tail", "sender", "parent", "von", "u"}
_TARGETS = (
    {"target", "dst", "dest", "destination", "to", "tgt"},
    {"end", "head", "receiver", "recipient", "child", "nach", "v"},
)
_NUMBERED = {"1", "a"}, {"2", "b"}  # As in node1 and node_b.
_NODE_WORDS = {"node", "id", "name", "vertex"}
_TIME_WORDS = {"time", "date", "timestamp", "datetime", "at", "year"}
_WEIGHTS = (
    {"weight", "weights"},
    {"w", "value", "values", "count", "counts", "strength", "score", "n"},
)


@dataclass(frozen=True)
class Choices:
    """The columns that the user named, each by name or by number. A weight may be "none"."""

    source: str | None = None
    target: str | None = None
    weight: str | None = None


def names_both_ends(cells: list[str]) -> bool:
    """Say whether a line has a name for the sources and one for the targets, as a header would."""
    return all(any(_rank(cell, end) for cell in cells) for end in (0, 1))


def find_columns(sheet: Sheet, choices: Choices, notes: Notes) -> tuple[list[int], int | None]:
    """Return the columns of the source and the target, and that of the weight or None."""
    names, file = sheet.names, notes.file
    given = choices.source, choices.target, None if choices.weight == "none" else choices.weight
    *ends, column = (find_column(one, names, sheet.width, file) if one else None for one in given)
    taken = [n for n in (*ends, column) if n is not None]
    if len(set(taken)) < len(taken):
        raise InputError("--source, --target and --weight name one column twice. Name three.")
    is_indexed = bool(names) and names[0] in INDEX_NAMES and sheet.width > 2
    is_filled = np.count_nonzero(sheet.kinds, axis=0) > 0
    left = [n for n in range(is_indexed, sheet.width) if n not in taken and is_filled[n]]
    if choices.weight is None and names and (sheet.width > 2 or "weight" in map(fold, names)):
        column = named_weight(sheet, left, file)
    left = [n for n in left if n != column]
    found = _find_ends(sheet, ends, left, notes)
    numbers = sheet.count(NUMBER)
    rest = [n for n in left if n not in found and numbers[n]]
    if choices.weight is None and column is None and rest:
        if names or len(rest) > 1:
            raise InputError(
                f"{file}: {sheet.describe(rest[0])} may be the weights or not. Say which with "
                f"--weight {rest[0] + 1} or --weight none."
            )
        column = rest[0]
    notes.skipped += [sheet.describe(n) for n in range(sheet.width) if n not in (*found, column)]
    return found, column


def named_weight(sheet: Sheet, columns: list[int], file: str) -> int | None:
    """Return the one among some columns whose name says that it has weights, or None."""
    for known in _WEIGHTS:
        found = [n for n in columns if fold(sheet.names[n]) in known]
        if len(found) > 1:
            raise InputError(
                f"{file}: the weights may be {listed(map(sheet.describe, found))}. "
                "Say which with --weight."
            )
        if found:
            return found[0]
    return None


def _find_ends(sheet: Sheet, ends: list[int | None], left: list[int], notes: Notes) -> list[int]:
    """Fill in the ends that the user did not name: by their names, or else by their places."""
    needed = ends.count(None)
    if len(left) < needed:
        raise InputError(f"{notes.file} needs a source and a target, beside its weights.")
    if len(nodes := [n for n in left if not _is_time(sheet, n)]) >= needed:
        left = nodes
    for end in (0, 1) if sheet.names else ():
        ranks = {n: _rank(sheet.names[n], end) for n in left if n not in ends}
        best = [n for n, rank in ranks.items() if rank and rank == max(ranks.values())]
        if ends[end] is None and best:
            if len(best) > 1:
                raise _doubt(sheet, best, ("sources", "targets")[end], notes)
            ends[end] = best[0]
    left, needed = [n for n in left if n not in ends], ends.count(None)
    if needed and len(left) > needed and sheet.names:
        left = [n for n in left if fold(sheet.names[n]) not in ("id", "index", "edge", "edge_id")]
        texts = [n for n in left if (sheet.kinds[:, n] & TEXT).any()]
        if len(left) < needed or len(texts) > needed or not set(texts) <= set(left[:needed]):
            raise _doubt(sheet, left, "ends", notes)
    unnamed = iter(left)
    found = [next(unnamed) if end is None else end for end in ends]
    if sheet.names and (needed or sheet.width > 3):
        source, target = map(sheet.describe, found)
        notes.remarks.append(f"edges run from {source} to {target}")
    return found


def _rank(name: str, end: int) -> int:
    """Score how surely a column's name means the source (end 0) or the target; 0 is not at all."""
    words, (sure, weak) = words_of(name), (_SOURCES, _TARGETS)[end]
    stem = words[0].removesuffix("id").removesuffix("node") if len(words) == 1 else ""
    if stem in sure | weak:  # As in `source` and `head`, or less surely, in `sourceid`.
        return (5 if stem == words[0] else 3) + (stem in sure)
    if len(words) == 2 and words[0] in _NODE_WORDS and words[1] in _NUMBERED[end]:
        return 3
    others = set(words) - sure - weak
    if len(others) == len(set(words)) or others & _TIME_WORDS:
        return 0
    # As in `from_node`, or less surely, in `start_station`.
    return (3 if others <= _NODE_WORDS else 1) + bool(sure.intersection(words))


def _is_time(sheet: Sheet, column: int) -> bool:
    name = sheet.names[column] if sheet.names else ""
    is_named = is_clock_name(name) or bool(_TIME_WORDS.intersection(words_of(name)))
    return is_named or bool(np.mean(sheet.kinds[:, column] & TIME != 0) > 0.5)


def _doubt(sheet: Sheet, columns: list[int], what: str, notes: Notes) -> InputError:
    return InputError(
        f"{notes.file}: the edges' {what} may be in {listed(map(sheet.describe, columns), 4)}. "
        "Say which with --source and --target."
    )
