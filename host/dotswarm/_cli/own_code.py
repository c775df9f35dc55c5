"""Loads a code from the user's own Python file, for `--code FILE.py:NAME`."""

import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from dotswarm._coding import with_settings
from dotswarm._coding.code import Code
from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed, printable

_MODULE = "dotswarm_user_code"
_SPELLING = re.compile(r"(.+\.(?i:py))(?::([^:]*)(?::(.*))?)?")


def read_code(text: str) -> str | Code | type[Code]:
    """Turn the text of --code into the `code` argument of `Fleet.load`.

    FILE.py:NAME, with any :SETTINGS, runs that file and gives its code. Other text is unchanged.
    """
    if (found := _SPELLING.fullmatch(text)) is None:
        return text
    path, name, settings = Path(found[1]).expanduser(), found[2], found[3]
    codes = {
        key: value
        for key, value in vars(_run(path)).items()
        if isinstance(value, type) and issubclass(value, Code) and value.__module__ == _MODULE
    }
    if name not in codes:
        raise InputError(
            f"{path} defines {listed(codes) or 'no subclass of dotswarm.codes.Code'}; "
            f"name a code as in --code {path}:{next(iter(codes), 'MyCode')}."
        )
    return with_settings(codes[name], settings, None) if settings else codes[name]


def code_files(*texts: str) -> list[Path]:
    """Return the files that these --code values name, so that no output overwrites one."""
    return [Path(found[1]).expanduser() for found in map(_SPELLING.fullmatch, texts) if found]


def describe_user_error(error: Exception) -> str | None:
    """Describe an error with its line in the user's file, or return None if it arose elsewhere."""
    locations = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == _MODULE
    ]
    return printable(f"{locations[-1]}: {type(error).__name__}: {error}") if locations else None


def _run(path: Path) -> ModuleType:
    """Run the user's file as a module, and return that module."""
    try:
        program = compile(path.read_bytes(), str(path), "exec")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not Python: {printable(str(error))}.") from None
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(path)
    sys.path.append(str(path.absolute().parent))  # So that it can import the files beside it.
    exec(program, vars(module))
    del sys.modules[_MODULE]  # So that other processes are sent its classes, and not their names.
    return module
