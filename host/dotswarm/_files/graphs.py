"""Reads graphs from edge lists or adjacency matrices, and node weights. Node names stay text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._numeric.arrays import Floats, Mask, as_matrix

from .edge_columns import Choices, find_columns, named_weight, names_both_ends
from .grid import Grid, indices, last_index
from .headers import counts_up
from .hints import Hints
from .kinds import MISSING, NUMBER, kind_of
from .names import fold
from .notes import Notes
from .reading import read_content
from .sheets import Sheet, drop_totals
from .splitting import declared_separator
from .text import lines_of, replace_all

_NODES = re.compile(r"(?i)(node|name|id)s?$")
# A name may start with # or %, so after the first lines a comment needs a space too.
_OPENING = re.compile(r"(?:[ \t]*(?:[#%].*)?\n)*+")
_COMMENT = re.compile(r"^[ \t]*[#%]+(?:[ \t].*)?$|^```\w*$", re.MULTILINE)
_ATTRIBUTES = re.compile(r"[ \t]+\{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}$", re.MULTILINE)
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Graph:
    """A graph from a file, with its nodes' names."""

    links: Any  # A sparse matrix: links[i, j] is the weight of the link from node i to node j.
    nodes: list[str] | range  # A matrix's nodes have only numbers.


def read_graph(path: Path, hints: Hints, choices: Choices) -> Graph:
    """Read an edge list or an adjacency matrix, and log a note on whatever was left out."""
    from scipy.sparse import coo_array  # SciPy is slow to import.

    notes = Notes(str(path))
    content = read_content(path, notes)
    if isinstance(content, str):
        grid = _split(replace_all(_ATTRIBUTES, lambda found: f" {found[1] or 1}", content), notes)
        del content
        graph = _read_text(grid, hints, choices, notes)
    else:
        links, first = as_matrix(content.values), content.first_index or 0
        if links.shape[0] != links.shape[1]:
            raise InputError(
                f"{path} has the shape {links.shape}. Give a square one, or edges as CSV."
            )
        links = coo_array(links != 0 if choices.weight == "none" else links)
        graph = Graph(links, range(first, first + links.shape[0]))
    notes.tell()
    return graph


def lookalikes(nodes: list[str] | range) -> tuple[str, str] | None:
    """Return two names that differ only in case, in Unicode's spelling or by a full stop."""
    seen: dict[str, str] = {}
    for node in nodes if isinstance(nodes, list) else ():
        if not node.isdigit() and (first := seen.setdefault(fold(node).rstrip("."), node)) != node:
            return first, node
    return None


def read_preferences(path: Path, nodes: Sequence[object], hints: Hints) -> Floats:
    """Read lines of a node and an optional weight, in either order; return each node's weight."""
    notes = Notes(str(path))
    content = read_content(path, notes)
    if not isinstance(content, str):
        raise InputError(f"{path} is not text. Give it a line for each node: name, weight.")
    known = {str(node): index for index, node in enumerate(nodes)}
    lines = [line.strip() for line in lines_of(content) if line.strip()]
    if lines and all(line in known for line in lines):  # Names may have spaces.
        return np.bincount([known[line] for line in lines], minlength=len(nodes)).astype(np.float64)
    grid = _split(content, notes)
    rows, names = _below_titles(grid, notes), list[str]()
    for row in list(islice(indices(rows), 4))[:-1]:
        cells = grid.row(row)[: grid.ends[row]]
        is_header = _NODES.match(cells[0]) or (len(cells) > 1 and not grid.holds[row] & NUMBER)
        if cells[0] in known or not is_header:
            break
        names, rows[row] = cells if all(cells) or not names else names, False
        notes.skipped.append(f"line {grid.line(row)} (a header)")
    drop_totals(grid, rows, list(known), notes)
    width = max(len(names), min(2, int(grid.ends[rows.argmax()])))
    if (odd := rows & ((grid.lengths < width) | (grid.ends > width))).any():
        raise InputError(
            f"{path}, line {grid.line(int(odd.argmax()))}: give a node, and all or none a weight."
        )
    sheet = Sheet(grid, rows, grid.kinds(rows, width), names if len(names) == width else [], None)
    weight = named_weight(sheet, list(range(width)), str(path)) if sheet.names else None
    others = [n for n in range(width) if n != weight] or [0]
    column = next((n for n in others if sheet.names and _NODES.match(names[n])), others[0])
    others.remove(column)
    if weight is None and others:
        if others[1:]:
            raise InputError(f"{path} has {width} columns. Call that of the weights 'weight'.")
        weight = others.pop()
    notes.skipped += map(sheet.describe, others)
    for row, node in zip(indices(rows), sheet.texts(column), strict=True):
        if node not in known:
            raise InputError(f"{path}, line {grid.line(row)}: the graph has no node {node!r}.")
    weights = _weights(sheet, [] if weight is None else [weight], hints, notes).ravel()
    notes.tell()
    places = [known[node] for node in sheet.texts(column)]
    return np.bincount(places, weights, len(nodes)).astype(np.float64)


def _read_text(grid: Grid, hints: Hints, choices: Choices, notes: Notes) -> Graph:
    from scipy.sparse import coo_array

    rows = _below_titles(grid, notes)
    top, names = int(rows.argmax()), []
    if _has_header(grid, rows) if hints.header is None else hints.header:
        names, rows[top] = grid.row(top)[: grid.ends[top]], False
        notes.skipped.append(f"line {grid.line(top)} (a header)")
        _drop_repeated_headers(grid, rows, names, notes)
    if not rows.any():
        raise InputError(f"{grid.name} holds no edges. Give it a line for each: source, target.")
    width = len(names) or int(grid.ends[rows.argmax()])
    if grid.row(last := last_index(rows))[: min(width, 3)].count("") and width > 2 and last > top:
        drop_totals(grid, rows, [], notes)  # A total has no second end.
    if (odd := rows & ((grid.lengths < width) | (grid.ends > width) | (grid.ends < 2))).any():
        row = int(odd.argmax())
        raise InputError(
            f"{grid.name}, line {grid.line(row)} has {counted(int(grid.ends[row]), 'field')}. Give "
            "every line a source and a target, and all or none a weight."
        )
    sheet = Sheet(grid, rows, grid.kinds(rows, width), names, None)
    if len(sheet.kinds) == width - 1 > 1 and sorted(sheet.texts(0)) == sorted(names[1:]):
        nodes = list(sheet.texts(0))  # It is an adjacency matrix, with names on both sides.
        columns = {name: column for column, name in enumerate(names)}
        matrix = _weights(sheet, [columns[node] for node in nodes], hints, notes)
        return Graph(coo_array(matrix != 0 if choices.weight == "none" else matrix), nodes)
    ends, column = find_columns(sheet, choices, notes)
    if (blank := (sheet.kinds[:, ends] == 0).any(axis=1)).any():
        line = grid.lines(rows)[blank.argmax()]
        raise InputError(f"{grid.name}, line {line}: a node has no name. Give it one.")
    numbers: dict[str, int] = {}
    numbered = (numbers.setdefault(node, len(numbers)) for node in grid.texts(rows, *ends))
    pairs = np.fromiter(numbered, np.int32, 2 * len(sheet.kinds))
    weights = _weights(sheet, [] if column is None else [column], hints, notes).ravel()
    return Graph(coo_array((weights, (pairs[::2], pairs[1::2])), (len(numbers),) * 2), [*numbers])


def _split(text: str, notes: Notes) -> Grid:
    """Split an edge list into cells, without its comments."""
    opening = found[0] if (found := _OPENING.match(text)) else ""
    text = "\n" * opening.count("\n") + text[len(opening) :]
    comments = sum(bool(line.strip()) for line in lines_of(opening))
    if comments := comments + sum(1 for _ in _COMMENT.finditer(text)):
        notes.skipped.append(counted(comments, "comment line"))
    text, separator = declared_separator(replace_all(_COMMENT, "", text))
    if separator is None:
        lines = [re.sub(r'"[^"]*"', "", one) for one in text.rstrip().rsplit("\n", 50)[-50:] if one]
        common = (mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) > len(lines))
        separator = next(common, " ")
        # Between spaces, a comma in the last field is a decimal mark.
        if separator == "," and all(
            re.fullmatch(r"([^\s,]+ +){2}\d+(,\d+)?", one) for one in lines[-9:]
        ):
            separator = " "
    grid = Grid(text, separator, notes.file)
    if not grid.ends.any():
        raise InputError(f"{notes.file} is empty. Give it a line for each edge or node.")
    return grid


def _below_titles(grid: Grid, notes: Notes) -> Mask:
    """Return the rows that hold anything, but for titles above a header or the edges."""
    rows: Mask = grid.ends > 0
    top = list(islice(indices(rows), 20))
    header = next((row for row in top if names_both_ends(grid.row(row)[:99])), None)
    # Edges such as `start,end` below other edges are no header.
    if header is not None and any(grid.ends[row] >= grid.ends[header] for row in top[:1]):
        header = header if "" in grid.row(top[0])[: grid.ends[header]] else None
    for row in top:
        if row >= (header or 0) and not grid.ends[row] == 1 < grid.ends[last_index(rows)]:
            break
        notes.skipped.append(f"line {grid.line(row)} (a title)")
        rows[row] = False
    return rows


def _has_header(grid: Grid, rows: Mask) -> bool:
    top = int(rows.argmax())
    first, below = grid.row(top)[: grid.ends[top]], rows.copy()
    below[top] = False
    if not first[0]:
        return True
    if names_both_ends(first):
        return not _recurs(grid, first, below)
    sample = [grid.row(row) for row in islice(indices(below), _SAMPLE_ROWS)]
    if not sample:
        return False
    for column, cell in enumerate(first):
        others = [cells[column] for cells in sample if column < len(cells)]
        is_name = cell and not kind_of(cell) & (NUMBER | MISSING)
        if is_name and others and all(kind_of(other) & NUMBER for other in others):
            return True
    # pandas names columns 0, 1 and so on.
    if _recurs(grid, first, below) or (grid.holds[top] & NUMBER and not counts_up(first)):
        return False
    raise InputError(
        f"{grid.name}, {grid.describe(top)} may be column names or an edge. "
        "Say which with --header or --no-header."
    )


def _recurs(grid: Grid, first: list[str], below: Mask) -> bool:
    """Say whether a name in the first line recurs in an edge, so that it is no header."""
    cells = grid.texts(below & (grid.lengths > 1), 0, 1)
    names = first[:2]
    return any(
        (one in names or other in names) and [one, other] != names
        for one, other in zip(cells, cells, strict=True)
    )


def _drop_repeated_headers(grid: Grid, rows: Mask, names: list[str], notes: Notes) -> None:
    """Deselect the header where it comes again, as in joined files, and a row of units."""
    same, again = rows & (grid.ends == len(names)), np.zeros_like(rows)
    cells = grid.texts(same, *range(len(names)))
    is_header = (list(row) == names for row in zip(*[cells] * len(names), strict=True))
    again[same] = np.fromiter(is_header, bool)
    if rows.any() and set(grid.row(top := int(rows.argmax()))) <= {"", "-"}:
        again[top] = True
    if again.any() and not counts_up(names):
        notes.skipped.append(grid.describe(again))
        rows &= ~again


def _weights(sheet: Sheet, columns: list[int], hints: Hints, notes: Notes) -> Floats:
    """Return a matrix of some columns' weights, or of ones if there is no column."""
    if not columns:
        return np.ones((len(sheet.kinds), 1))
    weights = sheet.cells(columns, hints).parse(notes).astype(np.float64, copy=False)
    if (is_negative := (weights < 0).any(axis=1)).any():
        line = sheet.grid.lines(sheet.rows)[is_negative.argmax()]
        raise InputError(f"{notes.file}, line {line}: a weight cannot be negative.")
    return weights
