"""Imports point one way: protocol <- firmware, protocol <- host, and down the host's layers."""

import ast
from importlib.util import resolve_name

from environment import ROOT

HOST = ROOT / "host/dotswarm"
# From the bottom up. A part may import only from the rows before its own.
LAYERS = [
    "board folders noise progress roles wording",
    "errors",
    "coding url",
    "codes numeric",
    "anytime compression files",
    "layout records scenario",
    "keys master",
    "backend",
    "links placement pooling stragglers tracing",
    "crew emulator loading provision wishes",
    "processes shuffling",
    "upkeep",
    "product",
    "matrix",
    "fleet",
    "bench connection gradients sensing",
    "learn",
    "reproduce",
    "cli",
]
HEIGHTS = {part: height for height, row in enumerate(LAYERS) for part in row.split()}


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


def part_of(path):
    return path.relative_to(HOST).parts[0].removesuffix(".py")


def host_files():
    return [path for path in HOST.rglob("*.py") if not part_of(path).startswith("__")]


def test_the_protocol_needs_only_what_boards_have():
    assert imported("protocol/dotswarm_protocol") <= {
        "array",
        "binascii",
        "collections",
        "hashlib",
        "struct",
    }


def test_the_firmware_knows_nothing_of_the_host():
    assert not imported("firmware/dotswarm_node") & {"dotswarm", "numpy"}


def test_only_code_that_plays_a_board_imports_the_firmware():
    assert "dotswarm_node" not in imported("host/dotswarm", but=["emulator", "board"])


def test_every_part_of_the_host_has_its_layer():
    assert set(map(part_of, host_files())) == HEIGHTS.keys()


def test_the_host_imports_only_from_lower_layers():
    upward = []
    for path in host_files():
        own = part_of(path)
        for name in names_in(path, HOST):
            package, _, rest = name.partition(".")
            part = rest.partition(".")[0]
            # What is not a part comes through the package's front, which is above all.
            is_lower = HEIGHTS.get(part, len(LAYERS)) < HEIGHTS[own]
            if package == "dotswarm" and part not in (own, "__version__") and not is_lower:
                upward.append(f"{path.relative_to(HOST)} imports {name}")
    assert not upward
