"""`dotswarm run` without inputs lists a model's layers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dotswarm._common.wording import duration, size
from dotswarm._files import writing
from dotswarm._networks.boards.program import compile_graph
from dotswarm._networks.graph import Graph, Weighted
from dotswarm._networks.inputs import real_range

from .output import deliver, note, show_table


def _sides(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


# The title and the format of each column in the list of layers.
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "layer": ("Layer", str),
    "kind": ("Kind", str),
    "shape": ("Output", _sides),
    "weights": ("Weights", "{:,}".format),
    "macs": ("MACs", "{:,}".format),
    "ram": ("RAM", size),
    "flash": ("Flash", size),
    "seconds": ("Time", duration),
}


def list_layers(graph: Graph, output: Path | None, as_json: bool) -> None:
    """Write each layer's size, and the memory and time that it takes on a board."""
    program = compile_graph(graph)
    layers: list[dict[str, Any]] = [
        {
            "layer": layer.number,
            "kind": layer.kind,
            "shape": layer.output.shape,
            "weights": layer.weights.size if isinstance(layer, Weighted) else 0,
            "macs": layer.macs,
            "ram": cost.ram,
            "flash": cost.flash,
            "seconds": cost.seconds,
        }
        for layer, cost in zip(graph.layers, program.layers, strict=True)
    ]
    total = {key: sum(layer[key] for layer in layers) for key in ("weights", "macs")}
    total.update(ram=program.ram, flash=program.flash, seconds=program.seconds)
    ends = {"input": graph.input, "output": graph.output}
    if as_json:
        fields = {
            name: {"shape": end.shape, "scale": end.scale, "zero_point": end.zero_point}
            for name, end in ends.items()
        }
        deliver(json.dumps({**fields, "layers": layers, "total": total}) + "\n", output)
    elif output:
        rows = [{**layer, "shape": _sides(layer["shape"])} for layer in layers]
        deliver(writing.as_csv_of_records(rows), output)
    else:
        rows = [*layers, {"layer": "All", "kind": "", "shape": (), **total}]
        show_table([{_COLUMNS[key][0]: _COLUMNS[key][1](row[key]) for key in row} for row in rows])
    for name, end in ends.items():
        low, high = real_range(end)
        note(
            f"The {name} has the shape {end.shape}, and runs from {low:.3g} to {high:.3g} "
            f"(scale {end.scale:.3g}, zero point {end.zero_point})."
        )
    note(f"A board needs ram={program.ram}. Times are estimates for one input on an ESP32-C3.")
