"""The four papers' experiments, run with the shipped code. docs/papers.md has the results."""

from collections.abc import Sequence

from ..errors import InputError
from ..wording import listed
from . import edge_bits, edge_rates
from .experiment import Experiment

EXPERIMENTS: dict[str, Experiment] = {
    "edge-rates": edge_rates,
    "edge-bits": edge_bits,
}


def choose(words: Sequence[str]) -> list[str]:
    """A word is an experiment's name, or the first part of it for all of that paper's."""
    names = []
    for word in words:
        found = [name for name in EXPERIMENTS if word in (name, name.partition("-")[0])]
        if not found:
            raise InputError(
                f"There is no experiment {word!r}; choose from {listed(EXPERIMENTS, 99)}."
            )
        names += found
    return list(dict.fromkeys(names or EXPERIMENTS))
