"""Wraps a virtual board's kernels, so that each call is charged for the work that it stands for."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from dotswarm._networks.boards.operations import Operation

from . import costs
from .costs import WorkLog

Work: TypeAlias = dict[str, int]

_TILE_VECTORS = 4  # The machine code multiplies so many vectors at once, at a lower cost.


def _multiply(*arguments: Any) -> Work:
    *_, rows, columns, _width, batch = arguments
    alone = batch % _TILE_VECTORS
    return {
        costs.ENTRY: rows * columns * alone,
        costs.BATCHED_ENTRY: rows * columns * (batch - alone),
        "multiply: value": rows * batch,
    }


def _add_up(vectors: Any, sums: Any, columns: int, batch: int) -> Work:
    return {"value added": columns * batch}


def _multiply_sparse(arena: memoryview, out: memoryview, *numbers: int) -> Work:
    starts_at, *_, rows, entries, _columns, _width = numbers
    starts = np.frombuffer(arena, "<u4", rows + 1, starts_at)
    used = min(int(starts[-1]), entries) - min(int(starts[0]), entries)
    return {costs.SPARSE_ENTRY: max(0, used) + rows}


def _accumulate(arena: memoryview, vectors: Any, *numbers: int) -> Work:
    _, rows, features, _width, _curve_at, _first, count, *_ = numbers
    return {costs.GRADIENT_ENTRY: rows * (features + count), "gradients: sample": rows}


def _descend(*arguments: Any) -> Work:
    _, _, deltas, *_, inputs, units, _shift = arguments
    moved = np.count_nonzero(np.frombuffer(deltas, np.intc, units))
    return {costs.WEIGHT: int(moved) * inputs, "training: unit": units}


def _transform(points: Any, hann: Any, size: int) -> Work:
    return {"features: butterfly": size // 2 * (size.bit_length() - 1)}


def _offer(*arguments: Any) -> Work:
    *_, room, first, last, _width = arguments
    features = min(last - first, 8 * room)
    return {"pooling: feature offered": features}


def _scan(keys: Any, chosen: Any, ones: Any, found: Any, *numbers: int) -> Work:
    features, width, _shift = numbers
    count = int.from_bytes(chosen[: (features + 7) // 8]).bit_count()
    return {"pooling: feature scanned": features, "pooling: key byte scanned": count * width}


def _overhear(*arguments: Any) -> Work:
    *_, size, first, end, _form, _width, _wins_ties = arguments
    return {"pooling: feature overheard": end - first, "pooling: byte overheard": size}


def _run_network(arena: memoryview, operation: Any, at: int, first: int, count: int) -> Work:
    return {costs.NETWORK_INSTRUCTION: Operation(*operation).instructions(count)}


def _each(item: str, position: int) -> Callable[..., Work]:
    """Return a rule that charges for as many units as the argument at this position says."""
    return lambda *arguments: {item: arguments[position]}


# From a kernel's arguments to its work, beyond the call itself. "sparse.multiply" is the function
# `multiply` of the family "sparse".
RULES: dict[str, Callable[..., Work]] = {
    "multiply": _multiply,
    "pack": _each("value packed", 2),
    "widen": _each("value widened", 3),
    "add_up": _add_up,
    "alarms.surprise": lambda *arguments: {"alarms: input": arguments[5] * arguments[6]},
    "combining.add": _each("combining: byte", 2),
    "network.run": _run_network,
    "sparse.multiply": _multiply_sparse,
    "gradients.accumulate": _accumulate,
    "training.perturb": _each("training: input", 1),
    "training.descend_biases": _each("training: unit", 6),
    "pooling.offer": _offer,
    "pooling.overhear": _overhear,
    "pooling.scan": _scan,
    "pooling.activate": _each("pooling: unit activated", 7),
    "features.find_extremes": _each("features: sample", 3),
    "features.to_fixed": _each("features: sample", 4),
    "features.taper": _each("features: point", 4),
    "features.transform": _transform,
    "features.add_powers": _each("features: power", 2),
    "features.to_decibels": _each("features: band", 3),
    "features.standardize": _each("features: input", 4),
    # On a chip, these are in one function with the features' kernels.
    "floats.quantize": _each("features: value compressed", 3),
    "floats.spread": lambda *arguments: {"features: value spread": arguments[4] * arguments[5]},
    "floats.pack": _each("features: value compressed", 2),
    "training.descend": _descend,
}
FAMILIES = {name.partition(".")[0] for name in RULES if "." in name}


def metered(kernels: object, log: WorkLog, prefix: str = "") -> Any:
    """Return a stand-in for `kernels` and its families, whose calls are charged to `log`."""
    own = {name: getattr(kernels, name) for name in dir(kernels) if not name.startswith("_")}
    for name, value in own.items():
        if prefix + name in FAMILIES:
            own[name] = metered(value, log, f"{name}.")
        elif prefix + name in RULES:
            own[name] = _charging(value, RULES[prefix + name], f"call of {prefix}{name}", log)
    return SimpleNamespace(**own)


def _charging(
    kernel: Callable[..., Any], rule: Callable[..., Work], call: str, log: WorkLog
) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        log.charge(call)
        for item, units in rule(*arguments).items():
            log.charge(item, units)
        return kernel(*arguments)

    return run
