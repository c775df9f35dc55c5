"""Reads graphs from edge lists or adjacency matrices, and node weights. Node names stay text."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._numeric.arrays import Floats, as_matrix

from . import numbers
from .reading import read_content
from .tables import Hints, find_column
from .text import Row, rows_of

_SOURCES = re.compile(r"(?i)(source|src|from|start|tail|u$|node.?[1a]$|origin)")
_TARGETS = re.compile(r"(?i)(target|dst|dest|to$|to.?node|end|head|v$|node.?[2b]$)")
_WEIGHTS = re.compile(r"(?i)(weights?|w|values?|counts?|strength|score|n)$")
_NODES = re.compile(r"(?i)(node|name|id)s?$")
# A name may start with # or %, so after the first lines a comment needs a space too.
_COMMENT = re.compile(r"\A(?:[ \t]*(?:[#%].*)?\n)+|^[ \t]*[#%]+(?:[ \t].*)?$", re.MULTILINE)
_ATTRIBUTES = re.compile(r"[ \t]+\{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}$", re.MULTILINE)


@dataclass(frozen=True)
class Graph:
    """A graph from a file, with its nodes' names and a description of each skipped part."""

    links: Any  # A sparse matrix: links[i, j] is the weight of the link from node i to node j.
    nodes: list[str]
    skipped: list[str]


def read_graph(path: Path, hints: Hints, weight: str | None) -> Graph:
    """Read an edge list or an adjacency matrix.

    `weight` is the name or number of the weights' column, "none" to ignore them, or None to guess.
    """
    from scipy.sparse import csr_array  # SciPy is slow to import.

    content = read_content(path)
    if not isinstance(content, str):
        links = as_matrix(content.values)
        if links.shape[0] != links.shape[1]:
            raise InputError(
                f"{path} has the shape {links.shape}. Give a square one, or edges as CSV."
            )
        names = content.names or [str(node) for node in range(links.shape[0])]
        return Graph(csr_array(links != 0 if weight == "none" else links), names, [])

    rows, separator, skipped = _rows(_ATTRIBUTES.sub(lambda m: f" {m[1] or 1}", content), path)
    width = len(rows[-1].cells)
    while len(rows[0].cells) == 1 < width:
        skipped.append(f"line {rows.pop(0).line} (a title)")
    names = []
    if _has_header(rows, path) if hints.header is None else hints.header:
        names = rows[0].cells
        skipped.append(f"line {rows.pop(0).line} (a header)")
    for row in rows:
        if len(row.cells) != (len(names) or len(rows[0].cells)) or len(row.cells) < 2:
            raise InputError(
                f"{path}, line {row.line} has {counted(len(row.cells), 'field')}. Give every line "
                "a source and a target, and all or none a weight."
            )
    if not rows:
        raise InputError(f"{path} holds no edges. Give it a line for each: source, target.")
    ends, column = _columns(names, width, weight, path)
    skipped += [f"column {n + 1}" for n in range(width) if n not in (*ends, column)]
    if blank := next((row for row in rows if not all(row.cells[end] for end in ends)), None):
        raise InputError(f"{path}, line {blank.line}: a node has no name. Give it one.")
    nodes: dict[str, int] = {}
    indices = [[nodes.setdefault(row.cells[end], len(nodes)) for end in ends] for row in rows]
    weights = _weights(rows, column, separator, path, hints)
    return Graph(csr_array((weights, np.transpose(indices)), (len(nodes),) * 2), [*nodes], skipped)


def lookalikes(nodes: list[str]) -> tuple[str, str] | None:
    """Return two names that differ only in case, in Unicode's spelling or by a full stop."""
    seen: dict[str, str] = {}
    for node in nodes:
        first = seen.setdefault(unicodedata.normalize("NFKC", node).casefold().rstrip("."), node)
        if first != node:
            return first, node
    return None


def read_preferences(path: Path, nodes: list[str], hints: Hints) -> tuple[Floats, list[str]]:
    """Read lines of a node and an optional weight; return the weights, and what was skipped."""
    content = read_content(path)
    if not isinstance(content, str):
        raise InputError(f"{path} is not text. Give it a line for each node: name, weight.")
    known = {node: index for index, node in enumerate(nodes)}
    lines = [
        Row(n, [line.strip()]) for n, line in enumerate(content.split("\n"), 1) if line.strip()
    ]
    is_plain = lines and all(row.cells[0] in known for row in lines)  # Names may have spaces.
    rows, separator, skipped = (lines, ",", []) if is_plain else _rows(content, path)
    first = rows[0].cells
    is_header = _NODES.match(first[0]) or (len(first) > 1 and not numbers.is_data(first[1]))
    if first[0] not in known and len(rows) > 1 and is_header:
        skipped.append(f"line {rows.pop(0).line} (a header)")
    for row in rows:
        if row.cells[0] not in known:
            raise InputError(f"{path}, line {row.line}: the graph has no node {row.cells[0]!r}.")
        if len(row.cells) != min(2, len(rows[0].cells)):
            raise InputError(f"{path}, line {row.line}: give a node, and all or none a weight.")
    weights = _weights(rows, 1 if len(rows[0].cells) > 1 else None, separator, path, hints)
    indices = [known[row.cells[0]] for row in rows]
    return np.bincount(indices, weights, len(nodes)).astype(np.float64), skipped


def _rows(text: str, path: Path) -> tuple[list[Row], str, list[str]]:
    """Split an edge list into rows; return them, the separator, and what was skipped."""
    comments = sum(
        len(re.findall(r"(?m)^[ \t]*[#%]", found[0])) for found in _COMMENT.finditer(text)
    )
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    if hint := re.match(r'"?sep=(.)"?(?=\n)', text):
        separator, text = hint[1], text[hint.end() :]
    else:
        lines = [re.sub(r'"[^"]*"', "", one) for one in text.rstrip().rsplit("\n", 50)[-50:] if one]
        common = (mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) > len(lines))
        separator = next(common, " ")
        # Between spaces, a comma in the last field is a decimal mark.
        if separator == "," and all(
            re.fullmatch(r"([^\s,]+ +){2}\d+(,\d+)?", one) for one in lines[-9:]
        ):
            separator = " "
    rows = rows_of(text, separator, str(path))
    if not rows:
        raise InputError(f"{path} is empty. Give it a line for each edge or node.")
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
    return rows, separator, [counted(comments, "comment line")] if comments else []


def _has_header(rows: list[Row], path: Path) -> bool:
    first, below = rows[0].cells, rows[1:]
    if not first[0] or (any(map(_SOURCES.match, first)) and any(map(_TARGETS.match, first))):
        return not _recurs(first, below)
    if not below:
        return False
    for column, cell in enumerate(first):
        others = [row.cells[column] for row in below if column < len(row.cells)]
        if not numbers.is_data(cell) and others and all(map(numbers.is_number, others)):
            return True
    is_numbered = first == [str(n) for n in range(len(first))]  # As pandas names columns.
    if _recurs(first, below) or (any(map(numbers.is_number, first)) and not is_numbered):
        return False
    raise InputError(
        f"{path}, line {rows[0].line} ({','.join(first)[:30]!r}) may be column names or an edge. "
        "Say which with --header or --no-header."
    )


def _recurs(first: list[str], below: list[Row]) -> bool:
    """Say whether a name in an edge list's first line recurs below, so that it is not a header."""
    names = set(first[:2]) if first[0] else set()
    return any(names.intersection(row.cells[:2]) for row in below)


def _columns(
    names: list[str], width: int, weight: str | None, path: Path
) -> tuple[list[int], int | None]:
    """Return the columns of the source and the target, and that of the weight or None."""
    left = list(range(bool(names) and names[0] in ("", "Unnamed: 0") and width > 2, width))
    column = (
        None if weight in (None, "none") else find_column(weight or "", names, width, str(path))
    )
    if weight is None and names:
        column = next((n for n in left if width > 2 and _WEIGHTS.match(names[n])), None)
    left = [n for n in left if n != column]
    named = [[n for n in left if names and kind.match(names[n])] for kind in (_SOURCES, _TARGETS)]
    ends = [own[0] for own in named] if all(named) else left[:2]
    if len(ends) < 2:
        raise InputError(f"{path} needs a source and a target, beside its weights.")
    if weight is None and column is None and (rest := [n for n in left if n not in ends]):
        if names or len(rest) > 1:
            raise InputError(
                f"{path}: column {rest[0] + 1} may be the weights or not. Say which with "
                f"--weight {rest[0] + 1} or --weight none."
            )
        column = rest[0]
    return ends, column


def _weights(
    rows: list[Row], column: int | None, separator: str, path: Path, hints: Hints
) -> Floats:
    if column is None:
        return np.ones(len(rows))
    weights = numbers.parse(rows, [column], str(path), separator, hints.decimal).ravel()
    if (weights < 0).any():
        raise InputError(
            f"{path}, line {rows[weights.argmin()].line}: a weight cannot be negative."
        )
    return weights.astype(np.float64)
