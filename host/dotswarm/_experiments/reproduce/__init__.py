"""The four papers' experiments, run with the shipped code. docs/papers.md has the results."""

from collections.abc import Sequence

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed

from . import (
    compression_apps,
    compression_cost,
    edge_bits,
    edge_multitask,
    edge_rates,
    fedocs_cifar,
    fedocs_digits,
    fedocs_patches,
    linear_density,
    linear_descent,
    linear_time,
)
from .experiment import Experiment

EXPERIMENTS: dict[str, Experiment] = {
    "edge-rates": edge_rates,
    "edge-bits": edge_bits,
    "edge-multitask": edge_multitask,
    "linear-density": linear_density,
    "linear-time": linear_time,
    "linear-descent": linear_descent,
    "fedocs-digits": fedocs_digits,
    "fedocs-patches": fedocs_patches,
    "fedocs-cifar": fedocs_cifar,
    "compression-cost": compression_cost,
    "compression-apps": compression_apps,
}


def choose(words: Sequence[str]) -> list[str]:
    """Return the names of the experiments that the words select, or all if there are no words.

    A word is an experiment's name, or its part before the dash, which selects all of that paper's.
    """
    names = []
    for word in words:
        found = [name for name in EXPERIMENTS if word in (name, name.partition("-")[0])]
        if not found:
            raise InputError(
                f"There is no experiment {word!r}; choose from {listed(EXPERIMENTS, 99)}."
            )
        names += found
    return list(dict.fromkeys(names or EXPERIMENTS))
