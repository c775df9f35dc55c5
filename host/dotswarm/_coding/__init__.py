"""Codes and their decoders: pure NumPy, with no knowledge of frames or links."""

import inspect
from typing import Any, ClassVar, Protocol, TypeVar

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed

from .balanced import Balanced
from .bernoulli import Bernoulli
from .binary import Binary
from .code import Code
from .cross import Cross
from .diagonal import Diagonal
from .lagrange import Lagrange
from .layered import Layered
from .lt import Lt
from .mds import Mds
from .polynomial import Polynomial
from .repetition import CyclicRepetition, FractionalRepetition
from .replication import Replication
from .short_dot import ShortDot
from .sparse_mds import SparseMds
from .uncoded import Uncoded

CODES: dict[str, type[Code]] = {
    code.name: code
    for code in (
        Layered,
        Uncoded,
        Balanced,
        Replication,
        Mds,
        Binary,
        Diagonal,
        Cross,
        Bernoulli,
        Polynomial,
        Lagrange,
        ShortDot,
        SparseMds,
        Lt,
    )
}


class _Named(Protocol):
    """A `Code`, or a code for two matrices."""

    name: ClassVar[str]


_Kind = TypeVar("_Kind", bound=_Named)
# These give only the sum of their blocks, so they suit the linear models and not `Fleet.load`.
GRADIENT_CODES: dict[str, type[Code]] = {
    code.name: code for code in (FractionalRepetition, CyclicRepetition)
}


def is_auto(code: object) -> bool:
    """Say whether a user left the choice of the code to dotswarm."""
    return isinstance(code, str) and code == "auto"


def make_code(code: str | Code | type[Code], redundancy: float | None) -> Code:
    """Return the code that a user asked for.

    `code` is a Code, its class, or a name with any parameters, as in "diagonal:stragglers=2".
    """
    if isinstance(code, Code):
        if redundancy is not None:
            raise InputError("Give the redundancy to the code itself, or give the code's class.")
        return code
    name, _, settings = code.partition(":") if isinstance(code, str) else ("", "", "")
    known = CODES | GRADIENT_CODES
    kind = code if isinstance(code, type) and issubclass(code, Code) else known.get(name)
    if kind is None:
        raise InputError(
            f"There is no code {code!r}. The codes are {listed(['auto', *known], 20)}, "
            "or a subclass of dotswarm.codes.Code, which a command takes as FILE.py:NAME."
        )
    return with_settings(kind, settings, redundancy)


def stand_ins(code: Code) -> list[Code]:
    """Return lighter codes, best first, for when too few boards are left to hold `code`.

    They hide the matrix from as many boards as it does.
    """
    if code.private:
        return [Lagrange(private=code.private), Lagrange(stragglers=0, private=code.private)]
    return [Layered(), Uncoded()]


def with_settings(kind: type[_Kind], settings: str, redundancy: float | None) -> _Kind:
    """Build a code of the class `kind` from settings such as "blocks=4,stragglers=2"."""
    if inspect.isabstract(kind):
        raise InputError(
            f"The code {kind.name} must define {listed(vars(kind)['__abstractmethods__'])}."
        )
    parameters = dict(_setting(text) for text in settings.split(",") if text.strip())
    if redundancy is not None:
        parameters["redundancy"] = redundancy
    known = inspect.signature(kind).parameters
    if unknown := parameters.keys() - known:
        raise InputError(
            f"The {kind.name} code has no parameter {unknown.pop()!r}. "
            f"It takes {listed(known) or 'none'}."
        )
    try:
        inspect.signature(kind).bind(**parameters)
    except TypeError as error:
        raise InputError(f"The {kind.name} code is {error}. Give it, or a default.") from None
    return _checked(kind(**parameters))


def _checked(code: _Kind) -> _Kind:
    """Check the signatures of a user's methods, so that a mistake fails here and not in a load."""
    for base in type(code).__mro__:
        for name in getattr(base, "__abstractmethods__", ()):
            wanted = list(inspect.signature(getattr(base, name)).parameters)
            try:
                inspect.signature(getattr(code, name)).bind(*wanted[1:])
            except TypeError:
                raise InputError(
                    f"The code {code.name} must define {name}({', '.join(wanted)})."
                ) from None
    return code


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = map(str.strip, text.partition("="))
    try:
        return name.replace("-", "_"), int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise InputError(
            f"A code's parameters are numbers, as in diagonal:stragglers=2; got {text!r}."
        ) from None
