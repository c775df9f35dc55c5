"""What import-linter cannot hold, and that our own kind of contract catches what it should."""

import ast
from importlib.util import resolve_name

import pytest
from grimp import ImportGraph

from environment import ROOT
from import_rules import AllowedImports


def names_in(path, top):
    """Yield the full name of all that a file imports, also late or only for its types."""
    package = ".".join(path.parent.relative_to(top.parent).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imported(folder, but=()):
    top = ROOT / folder
    paths = [path for path in top.rglob("*.py") if not set(but) & set(path.relative_to(top).parts)]
    return {name.split(".")[0] for path in paths for name in names_in(path, top)} - {top.name}


def test_the_protocol_needs_only_what_boards_have():
    assert imported("protocol/dotswarm_protocol", but=["kinds.py"]) <= {
        "array",
        "binascii",
        "collections",
        "hashlib",
        "struct",
    }


@pytest.mark.parametrize(
    ("importer", "other", "fault"),
    [
        ("top.a", "middle.b", None),
        ("top.a", "base", None),
        ("top.special", "low", None),
        ("top.a", "low", "p.top.a may not import p.low"),
        ("middle.b", "top.a", "p.middle.b may not import p.top.a"),
        ("base", "low", "p.base may not import p.low"),
        ("new", "base", "new has no row"),
    ],
)
def test_a_part_may_import_only_what_its_row_lists(importer, other, fault):
    graph = ImportGraph()
    graph.add_module("p")
    for name in ("top", "top.special", "middle", "low", "base"):
        graph.add_module(f"p.{name}")
    graph.add_import(
        importer=f"p.{importer}", imported=f"p.{other}", line_number=1, line_contents="import"
    )
    rows = ["__init__:", "base:", "low:", "middle: low", "top: middle", "top.special: low"]
    contract = AllowedImports("", {}, {"container": "p", "shared": ["base"], "may_import": rows})
    check = contract.check(graph, verbose=False)
    assert check.kept == (fault is None)
    assert all(found.startswith(fault) for found in check.metadata["faults"])
