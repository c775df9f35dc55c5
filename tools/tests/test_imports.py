"""Imports point one way: protocol <- firmware, protocol <- host, firmware <- emulator."""

import ast

from environment import ROOT


def imported(folder, but=()):
    packages = set()
    for path in (ROOT / folder).rglob("*.py"):
        if not set(but) & set(path.relative_to(ROOT / folder).parts):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    packages.update(alias.name.split(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    packages.add(node.module.split(".")[0])
    return packages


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
