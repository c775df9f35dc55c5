"""Codes and their decoder: pure NumPy, with no knowledge of frames or links."""

from ..errors import InputError
from ..wording import listed
from .code import Code
from .layered import Layered
from .uncoded import Uncoded

CODES: dict[str, type[Code]] = {"layered": Layered, "uncoded": Uncoded}


def make_code(name: str, redundancy: float | None) -> Code:
    if not isinstance(name, str) or name not in ("auto", *CODES):
        raise InputError(f"There is no code {name!r}. The codes are {listed(['auto', *CODES])}.")
    return CODES["layered" if name == "auto" else name](redundancy)
