"""int8 networks on boards: instructions a multiply-accumulate, memory, and a batch on eight boards.

The MLPerf Tiny models are measured if they are in the data folder. With `all`, each of them is also
compared with LiteRT on 100 inputs on the emulator, and on 2 on rv32:// and on MicroPython, and the
room that each set of roles leaves is measured.
"""

import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import dotswarm
from dotswarm._networks.boards.program import compile_graph
from dotswarm._provision.compiler import NETWORK_MODULE, machine_code
from rig import chips
from rig.board_programs import Chain, kernel_calls, random_inputs
from rig.rv32 import require_rv32, rv32_of
from rig.tflite_files import run_litert

from .chip_work import signal_file
from .datasets import FOLDER
from .targets import Targets

# A flashed board's roles and key, with this role and memory enough for the whole `ram` of 65,536.
_CHIP = "rv32://?boards=1&roles=storage,products,encoder,network&free=150000"
_EMULATED = "emulator://?boards=1&roles=storage,products,encoder,network&key=on"
# Each layer, and its target.
_LAYERS = {
    "1×1 convolution, 64 to 64 on 25×5": (Chain(25, 5, 64).convolution(64, 1), 4.0),
    "Depthwise 3×3 on 25×5×64": (Chain(25, 5, 64).depthwise(3), 8.0),
    "3×3 convolution, 16 to 16 on 32×32": (Chain(32, 32, 16).convolution(16, 3), 4.0),
    "Fully connected, 640 to 128": (Chain(640).dense(128), 4.5),
}
_MODELS = {
    "Keyword spotting": ("kws_ref_model", 5.0),
    "ResNet": ("pretrainedResnet_quant", 5.0),
    "Visual wake words": ("vww_96_int8", 5.0),
    "Streaming wake word": ("str_ww_ref_model", None),
    "Anomaly detection": ("ad01_int8", None),
}
_MOST_DISAGREEMENT = 0.15  # Of the emulator's time with that on rv32://, as in `agreement`.
# Counts are the mean of so many inputs, since collections come and go. Times are the least, since
# the link holds one frame in a hundred back.
_INPUTS = 3
_ROLES = (
    "storage,products,encoder",
    "storage,products,encoder,network",
    "network",
    "network,pooling",
    "network,sensors",
)
_BATCH, _SPEED_UP = 64, 7
_XTENSA_PIXELS = 64  # qemu logs a line an instruction, so a larger layer is sampled.


def _macs(network: dotswarm.Network) -> int:
    return sum(layer.macs for layer in network.graph.layers)


def _check(y: np.ndarray, model: bytes, x: np.ndarray) -> None:
    if not np.array_equal(y, run_litert(model, x)):
        raise AssertionError("the boards' outputs differ from LiteRT's")


def _least_seconds(on_board: dotswarm.Deployment, model: bytes) -> float:
    """Run a few inputs one by one, check their outputs, and return the shortest time."""
    x = random_inputs(on_board.network, _INPUTS)
    results = [on_board.compute(one[None]) for one in x]
    _check(np.concatenate([result.y for result in results]), model, x)
    return min(result.elapsed for result in results)


def _on_chip(fleet: dotswarm.Fleet, model: bytes) -> tuple[float, float, float]:
    """Return the kernel's and the whole board's instructions a MAC, and one input's seconds."""
    network = dotswarm.load_network(model)
    with fleet.deploy(network) as on_board:
        fleet.survey()
        turns = rv32_of(fleet).tallies[0].record()
        seconds = _least_seconds(on_board, model)
        fleet.survey()  # So that the last turn ends.
        counts = sum((turn.profile.by_symbol for turn in turns if turn.profile), Counter[str]())
    kernel = sum(count for symbol, count in counts.items() if "machine_network" in symbol)
    macs = _INPUTS * _macs(network)
    return kernel / macs, counts.total() / macs, seconds


def _on_xtensa(model: bytes) -> float:
    """Return the kernel's instructions a MAC, for the middle pixels of a one-layer model."""
    network, code = dotswarm.load_network(model), machine_code("xtensawin", NETWORK_MODULE)
    program, x = compile_graph(network.graph), random_inputs(network, 1)
    calls = list(kernel_calls(program, x[0], _XTENSA_PIXELS))
    pixels = calls[0].operation.pixels
    first = pixels // 2 // _XTENSA_PIXELS * _XTENSA_PIXELS
    calls = [call for call in calls if call.arguments[3] == first]
    outcome = chips.run("xtensawin", [(code["network"], *call.arguments) for call in calls], True)
    for call, (arena, _) in zip(calls, outcome.buffers, strict=True):
        if call.without_scratch(arena) != call.without_scratch(call.expected):
            raise AssertionError("the Xtensa kernel's outputs differ from the emulator's")
    return outcome.instructions / (_macs(network) * calls[0].arguments[4] / pixels)


def _layers(targets: Targets, chip: dotswarm.Fleet) -> None:
    print("Instructions a multiply-accumulate      Xtensa kernel   Whole board   RV32 kernel")
    for name, (chain, target) in _LAYERS.items():
        kernel, whole, _ = _on_chip(chip, model := chain.to_bytes())
        xtensa = f"{_on_xtensa(model):.2f}" if chips.QEMU else "no qemu"
        verdict = targets.at_most(kernel, target)
        print(f"{name:<40}{xtensa:>13}{whole:14.2f}{kernel:14.2f} {verdict}", flush=True)


def _models(targets: Targets, chip: dotswarm.Fleet, models: dict[str, bytes]) -> None:
    print(f"\n{'':<20}   RAM, kB Flash, kB  Kernel   Whole board{'':<10}  ms   Emulator's time")
    for name, model in models.items():
        network, target = dotswarm.load_network(model), _MODELS.get(name, ("", 5.0))[1]
        program, (kernel, whole, seconds) = compile_graph(network.graph), _on_chip(chip, model)
        with dotswarm.connect(_EMULATED) as fleet, fleet.deploy(network) as on_board:
            ratio = _least_seconds(on_board, model) / seconds
        print(
            f"{name:<20}{program.ram / 1e3:10.1f}{program.flash / 1e3:10.1f}{kernel:8.2f}"
            f"{whole:8.2f} {targets.at_most(whole, target) if target else '':<12}"
            f"{seconds * 1e3:7.0f}{ratio:7.2f} "
            + targets.between(ratio, 1 - _MOST_DISAGREEMENT, 1 + _MOST_DISAGREEMENT),
            flush=True,
        )


def _memory() -> None:
    print("\nRoom for a network on an ESP32-C3 without PSRAM, by its roles")
    with signal_file(100, 3) as path:
        for roles in _ROLES:
            options = {"roles": roles} | ({"replay": str(path)} if "sensors" in roles else {})
            with dotswarm.connect(f"rv32://?boards=1&{urlencode(options)}") as fleet:
                print(f"{roles:<40}{fleet.boards[0].capacity / 1e3:6.1f} kB", flush=True)


def _batch(targets: Targets, name: str, model: bytes) -> None:
    network = dotswarm.load_network(model)
    x, seconds = random_inputs(network, _BATCH), []
    expected = network.predict(x)
    print(f"\nA batch of {_BATCH} on emulated Wi-Fi: {name}")
    for options in "boards=1", "boards=8", "boards=8&dead=3&speeds=0.2":
        with (
            dotswarm.connect(f"emulator://?{options}") as fleet,
            fleet.deploy(network) as on_boards,
        ):
            result = on_boards.compute(x)
        if not np.array_equal(result.y, expected):
            raise AssertionError("the boards' outputs differ from the host's")
        seconds.append(result.elapsed)
        gain = seconds[0] / seconds[-1]
        verdict = targets.at_least(gain, _SPEED_UP) if options == "boards=8" else ""
        print(f"{options:<30}{seconds[-1]:7.2f} s {gain:6.2f} times as fast, exact {verdict}")


def _compare(models: dict[str, bytes]) -> None:
    print("\nThe same bits as LiteRT's reference kernels")
    for url, count in ("emulator://", 100), (_CHIP, 2), ("micropython://?boards=2", 2):
        with dotswarm.connect(url, timeout=60) as fleet:
            for model in models.values():
                network = dotswarm.load_network(model)
                x = random_inputs(network, count, seed=1)
                with fleet.deploy(network) as on_boards:
                    _check(on_boards.predict(x), model, x)
            print(f"{url}: {count} inputs of {len(models)} models", flush=True)


def _residual_network() -> bytes:
    """Return a network of about the ResNet's work, to stand in where that is not at hand."""
    chain = Chain(32, 32, 3).convolution(16, 3)
    for channels in 16, 32, 64:
        if channels > 16:
            chain.convolution(channels, 1, stride=2)
        skipped = chain.last
        chain.convolution(channels, 3).convolution(channels, 3).add(skipped)
    return chain.mean().dense(10).softmax().to_bytes()


def main() -> None:
    """Print the figures, and check their targets."""
    require_rv32()
    targets = Targets()
    files = {
        name: Path(FOLDER, "mlperf_tiny", f"{one}.tflite") for name, (one, _) in _MODELS.items()
    }
    models = {name: file.read_bytes() for name, file in files.items() if file.exists()}
    batched = "ResNet" if "ResNet" in models else "A residual network"
    models[batched] = models.get(batched) or _residual_network()
    with dotswarm.connect(_CHIP, timeout=60) as chip:
        _layers(targets, chip)
        _models(targets, chip, models)
    _batch(targets, batched, models[batched])
    if "all" in sys.argv:
        _memory()
        _compare(models)
    targets.exit()


if __name__ == "__main__":
    main()
