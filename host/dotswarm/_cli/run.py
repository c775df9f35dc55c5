"""`dotswarm run` runs an int8 .tflite model on files, or describes its layers."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files import writing
from dotswarm._files.hints import Hints
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._networks.graph import Int8
from dotswarm._networks.inputs import InputOptions, parse_pixels, read_inputs
from dotswarm._networks.network import Network, load_network
from dotswarm._numeric.arrays import Floats

from .options import AsJson, Decimal, Header, Timeout, TraceFile, wants_json
from .output import deliver, note, time_on
from .run_layers import list_layers


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An int8 .tflite file.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...", help="Images, .npy or CSV. With none, list the model's layers."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here: .npy, .json or CSV."),
    ] = None,
    fleet: Annotated[
        str | None,
        typer.Option(
            envvar="DOTSWARM_FLEET",
            metavar="URL",
            help="Run on these boards, not on this computer.",
        ),
    ] = None,
    numbers: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="What arrays and tables hold: real, int8 or pixels."),
    ] = None,
    pixels: Annotated[
        str | None,
        typer.Option(metavar="BLACK,WHITE", help="How training scaled pixels, as in 0,1 or -1,1."),
    ] = None,
    crop: Annotated[
        bool, typer.Option("--crop", help="Crop images to the model's proportions; do not stretch.")
    ] = False,
    int8: Annotated[
        bool, typer.Option("--int8", help="Write the model's int8 outputs, not real numbers.")
    ] = False,
    header: Header = None,
    decimal: Decimal = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Run an int8 .tflite model on this computer or on boards, or list its layers."""
    options = InputOptions(numbers, parse_pixels(pixels), crop, Hints(header, decimal))
    for written in filter(None, (output, trace)):
        writing.check_output(written, [model, *(files or [])])
    if _is_npy(output) and (as_json or not files):
        raise InputError("A .npy file takes only a model's outputs. Give inputs, and no --json.")
    if trace and not (fleet and files):
        raise InputError("--trace records the boards' frames. Give inputs and --fleet with it.")
    network = load_network(model)
    if not files:
        list_layers(network.graph, output, wants_json(as_json, output))
        return

    inputs = read_inputs(files, network.graph.input, options)
    for text in inputs.notes:
        note(text)
    elapsed, where = None, "on this computer"
    if fleet:
        with (
            connect(fleet, timeout=timeout, trace=trace) as connected,
            connected.deploy(network) as on_boards,
        ):
            result = on_boards.compute(inputs.batch)
            y, elapsed, where = result.y, result.elapsed, time_on(connected, result.elapsed)
    else:
        y = network.predict(inputs.batch)

    _write(network, inputs.names, y, elapsed, output, as_json, int8)
    note(f"Ran {counted(len(y), 'input')} {where}.")


def _write(
    network: Network,
    names: list[str],
    y: Int8,
    elapsed: float | None,
    output: Path | None,
    as_json: bool,
    int8: bool,
) -> None:
    largest = y.reshape(len(y), -1).argmax(1).tolist()
    if output and _is_npy(output):
        writing.write_file(output, writing.as_npy(y if int8 else network.dequantize(y)))
    elif wants_json(as_json, output):
        fields = {"y": y.tolist(), "real": _short_reals(network, y).tolist(), "largest": largest}
        deliver(json.dumps({"inputs": names, **fields, "elapsed": elapsed}) + "\n", output)
    else:
        values = (y if int8 else _short_reals(network, y)).reshape(len(y), -1)
        titles = ["input", "largest", *(f"y{n}" for n in range(values.shape[1]))]
        cells = np.column_stack([np.array(largest, object), values])
        deliver(writing.as_named_csv(titles, names, cells), output)


def _is_npy(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".npy"


def _short_reals(network: Network, y: Int8) -> Floats:
    """Return the real outputs as floats that print with no more digits than float32 has."""
    table = network.dequantize(np.arange(-128, 128)).astype(str).astype(np.float64)
    return table[y.astype(np.intp) + 128]
