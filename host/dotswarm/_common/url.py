"""Parses and checks the options in a fleet's URL."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar
from urllib.parse import SplitResult, parse_qsl

from .errors import InputError
from .wording import listed

Number = TypeVar("Number", int, float)


class Options:
    """The query options of a fleet's URL.

    An option that is not `known`, is repeated without being `repeatable`, or has a bad value raises
    InputError.
    """

    def __init__(
        self, url: SplitResult, known: Sequence[str], repeatable: Sequence[str] = ()
    ) -> None:
        self._pairs = parse_qsl(url.query, keep_blank_values=True)
        self._values: dict[str, str] = {}
        for name, value in self._pairs:
            if name not in known:
                raise InputError(
                    f"{url.scheme}:// has no option {name!r}. Its options are {listed(known, 20)}."
                )
            if name in self._values and name not in repeatable:
                raise InputError(
                    f"The fleet's URL gives {name} twice. Give it once; a list takes commas."
                )
            self._values[name] = value

    def texts(self, name: str) -> list[str]:
        """Return every non-empty value given for a repeatable option."""
        return [value for given, value in self._pairs if given == name and value]

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """Return an option that must be one of `choices`. The first choice is the default."""
        value = self._values.get(name, choices[0])
        if value not in choices:
            raise self._bad(name, f"one of {', '.join(choices)}")
        return value

    def number(self, name: str, default: Number, low: float, high: float) -> Number:
        """Return an option that is one number from `low` to `high`, of the default's type."""
        if name not in self._values:
            return default
        values = self.numbers(name, type(default), low, high)
        if len(values) != 1:
            raise self._bad(name, "one number")
        return values[0]

    def numbers(
        self, name: str, kind: Callable[[str], Number], low: float, high: float
    ) -> list[Number]:
        """Return an option's comma-separated numbers, each from `low` to `high`; [] if absent."""
        text = self._values.get(name, "")
        try:
            values = [kind(word) for word in text.split(",")] if text else []
        except ValueError:
            values = None
        if values is None or not all(low <= value <= high for value in values):
            limits = f"from {low:,}" + (f" to {high:,}" if high < math.inf else " up")
            noun = "whole numbers" if kind is int else "numbers"
            raise self._bad(name, f"{noun} {limits}")
        return values

    def _bad(self, name: str, wanted: str) -> InputError:
        return InputError(f"In the fleet's URL, {name} takes {wanted}; got {self._values[name]!r}.")
