"""What the compiler leaves out of the firmware must not change what a board does."""

import json
import subprocess
from importlib import import_module

from dotswarm._provision.compiler import compile_firmware, sources
from dotswarm_protocol.kinds import FIELDS, Kind, all_kinds

REPORT = """
import json, sys
numbers = {}
for path in sys.argv[1:]:
    module, name = path.rsplit(".", 1)
    numbers[path] = getattr(__import__(module, None, None, (name,)), name)
from dotswarm_protocol.messages import FIELDS
print(json.dumps([numbers, list(FIELDS.items())]))
"""


def test_a_board_has_the_same_kinds_and_formats_as_the_host(micropython, tmp_path):
    compile_firmware(tmp_path, None)
    paths = [path for path in sources() if path.startswith("dotswarm_protocol/")]
    numbers = {
        f"{module}.{name}": value
        for module in (path.removesuffix(".py").replace("/", ".") for path in paths)
        for name, value in vars(import_module(module)).items()
        if isinstance(value, Kind)
    }
    assert set(numbers.values()) == set(all_kinds())
    command = [micropython.path, "-c", REPORT, *numbers]
    output = subprocess.check_output(command, env={"MICROPYPATH": str(tmp_path)}, timeout=30)
    board_numbers, board_formats = json.loads(output)
    assert board_numbers == numbers
    assert dict(board_formats) == FIELDS
    assert not list(tmp_path.rglob("kinds.*"))
