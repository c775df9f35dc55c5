"""What the protocol may import. import-linter holds the rest, from pyproject.toml."""

import ast
from importlib.util import resolve_name

from environment import ROOT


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
