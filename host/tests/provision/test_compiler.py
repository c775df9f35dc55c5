"""What the compiler leaves out of the firmware must not change what a board does."""

import ast
import json
import subprocess
import sys

from dotswarm._provision.compiler import compile_firmware, sources
from dotswarm._provision.shrink import shrink
from dotswarm_protocol.kinds import FIELDS, all_kinds

REPORT = """
import json, sys
for name in sys.argv[1:]:
    __import__(name)
from dotswarm_protocol.messages import FIELDS
print(json.dumps(list(FIELDS.items())))
"""

PROGRAM = {
    "app/limits.py": """
import struct
LOW = -3
HIGH = 1 << 40
SIZE = struct.calcsize("<IH")
TEXT = "a text too long to intern"
class Base:
    def __init__(self, start):
        self._total = start
""",
    "app/main.py": """
from . import limits
from .limits import HIGH, LOW, Base

class Sum(Base):
    _default = 1

    def add(self, amount, times=limits.SIZE):
        '''A docstring.

        It has several lines.
        '''
        self._last = [amount * LOW**2 for amount in range(amount)]
        self._default += (lambda amount: amount + times)(
            self._last[-1]
        )
        self._total += self._default
        return f"{{{self._total:04x}}} {limits.TEXT!r} {HIGH}"

print(Sum(5).add(3), Sum(start=0).add(2, times=1))
try:
    Sum(0).add(0)
except IndexError as error:
    print(error.__traceback__.tb_lineno)
""",
}


def test_a_board_has_the_same_formats_as_the_host(micropython, tmp_path):
    compile_firmware(tmp_path, None)
    paths = [path for path in sources() if path.startswith("dotswarm_protocol/")]
    modules = [path.removesuffix(".py").replace("/", ".") for path in paths]
    command = [micropython.path, "-c", REPORT, *modules]
    output = subprocess.check_output(command, env={"MICROPYPATH": str(tmp_path)}, timeout=30)
    assert all_kinds().keys() == FIELDS.keys()
    assert dict(json.loads(output)) == FIELDS
    assert not list(tmp_path.rglob("kinds.*"))


def test_a_shrunk_program_prints_what_the_original_does(tmp_path):
    def output(texts):
        for path, text in texts.items():
            (tmp_path / path).write_text(text)
        return subprocess.check_output([sys.executable, "-Bm", "app.main"], cwd=tmp_path)

    (tmp_path / "app").mkdir()
    shrunk = shrink(PROGRAM)
    assert output(shrunk) == output(PROGRAM)
    for name in ("LOW", "SIZE", "amount", "_last"):
        assert name not in "".join(shrunk.values())


def test_every_function_of_the_firmware_keeps_its_name_and_its_lines():
    def functions(text):
        return [
            (node.name, node.lineno, node.body[-1].lineno)
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.FunctionDef)
        ]

    texts = {name: path.read_text(encoding="utf-8") for name, path in sources().items()}
    for name, text in shrink(texts).items():
        assert functions(text) == functions(texts[name]), name
