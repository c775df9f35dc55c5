"""Sets each code's redundancy so that all store the same number of bytes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from dotswarm._coding import make_code
from dotswarm._coding.code import Code
from dotswarm._coding.uncoded import Uncoded
from dotswarm._common.errors import CapacityError, InputError

SLACK = 1.02  # Rows are whole, so a code may exceed its budget by this factor.
_HALVINGS = 7

Given: TypeAlias = str | Code | type[Code]


@dataclass(frozen=True)
class Scheme:
    """A code to compare, with its name in the report and its redundancy."""

    name: str
    code: Given
    redundancy: float | None = None


def within(scheme: Scheme, storage: float, measure: Callable[[Scheme], float]) -> Scheme:
    """Return `scheme` with the most redundancy that fits the budget `storage`, or else the least.

    `storage` and the result of `measure` are stored bytes over the matrix's bytes. A code whose
    parameters the user gave is returned unchanged.
    """
    if not _is_adjustable(scheme.code):
        return scheme
    sizes: dict[float | None, float] = {}

    def fits(redundancy: float | None) -> bool:
        try:
            sizes[redundancy] = measure(Scheme(scheme.name, scheme.code, redundancy))
        except CapacityError:
            return False
        except InputError:  # Too few rows for full rank, or so many that entries overflow.
            return redundancy is not None and redundancy < storage
        return sizes[redundancy] <= storage * SLACK

    if fits(None) and sizes[None] >= storage / SLACK:
        return scheme
    low, high = 1.0, 2.0 * storage
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    fitting = [tried for tried, size in sizes.items() if size <= storage * SLACK]
    best = (
        max(fitting, key=sizes.__getitem__)
        if fitting
        else min(sizes, key=sizes.__getitem__, default=None)
    )
    return Scheme(scheme.name, scheme.code, best)


def _is_adjustable(code: Given) -> bool:
    if isinstance(code, Code) or (isinstance(code, str) and ":" in code):
        return False
    kind = type(make_code("layered" if code == "auto" else code, None))
    return not issubclass(kind, Uncoded) and "redundancy" in inspect.signature(kind).parameters
