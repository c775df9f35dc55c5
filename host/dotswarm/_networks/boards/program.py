"""Compiles a graph to the file that a board runs, and says what each layer costs there."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import CapacityError
from dotswarm._common.wording import size
from dotswarm._core.shards import Shard
from dotswarm._networks.graph import Graph, Layer
from dotswarm_protocol import networks

from .lowering import Stage, lower
from .operations import Operation
from .placement import place

MOST_TENSOR_BYTES = 2**25  # No board has more RAM.

# A C3 at 160 MHz and two cycles an instruction, with the emulator's flash.
_INSTRUCTIONS_A_SECOND, _FLASH_BYTES_A_SECOND = 80e6, 2.4e6
# The instructions beside the kernel's, as counted on rv32://: for an operation, for a byte from
# flash, and for the turns of the main loop, as a share of the rest.
_PER_OPERATION, _PER_FLASH_BYTE, _TURNS_SHARE = 45_000, 4, 0.05


@dataclass(frozen=True)
class LayerCost:
    """What one layer takes on a board.

    Attributes:
        ram: The bytes in use while it runs, with the tensors that later layers need.
        flash: Its bytes in the program.
        instructions: An estimate for RV32 with machine code, the interpreter included.
    """

    layer: Layer
    ram: int
    flash: int
    instructions: int

    @property
    def seconds(self) -> float:
        """The expected time on an ESP32-C3."""
        return self.instructions / _INSTRUCTIONS_A_SECOND + self.flash / _FLASH_BYTES_A_SECOND


@dataclass(frozen=True)
class Program:
    """A network as boards run it. `dotswarm_protocol.networks` has the format.

    Attributes:
        data: The file.
        ram: The bytes of its workspace.
        input_at: Where the input goes in the workspace.
        output_at: Where the output is afterwards.
        layers: The cost of each of the graph's layers.
    """

    graph: Graph
    data: bytes
    ram: int
    input_at: int
    output_at: int
    layers: tuple[LayerCost, ...]

    @property
    def flash(self) -> int:
        """The bytes of the file."""
        return len(self.data)

    @property
    def seconds(self) -> float:
        """The expected time for one input on an ESP32-C3."""
        return sum(cost.seconds for cost in self.layers)

    @property
    def shard(self) -> Shard:
        """The file as a shard that streams through the workspace."""
        return Shard(4, len(self.data) // 4, 0, self.data, window=self.ram)


def compile_graph(graph: Graph) -> Program:
    """Return a graph's program. It is the same for every board, so their flash can keep it."""
    for layer in graph.layers:
        if (largest := max(layer.input.size, layer.output.size)) > MOST_TENSOR_BYTES:
            raise CapacityError(
                f"The network's {layer} has a tensor of {size(largest)}, and no board has so much "
                "memory. Use a smaller input or fewer channels, or run it on this computer."
            )
    stages, result = lower(graph)
    placement = place(stages, graph.input, result)
    output_at = placement.tensors[result]
    count = sum(len(stage.parts) for stage in stages)
    pieces = [np.array([networks.VERSION, count, output_at, result.size], "<u4").tobytes()]
    costs: dict[int, list[tuple[int, int, int]]] = {}  # By the index of the layer's output.
    for stage, working, need in zip(stages, placement.working, placement.needs, strict=True):
        places = [placement.tensors[tensor] for tensor in (*stage.inputs, stage.output)]
        for part, constants in stage.parts:
            operation = _located(part, len(constants), stage, working, places)
            pieces.append(operation.to_bytes() + constants)
            own = need + networks.SPARE_BYTES, len(pieces[-1]), _instructions(operation)
            costs.setdefault(stage.layer.output.index, []).append(own)
    return Program(
        graph,
        b"".join(pieces),
        placement.size + networks.SPARE_BYTES,
        placement.tensors[graph.input],
        output_at,
        tuple(_layer_cost(layer, costs.get(layer.output.index, [])) for layer in graph.layers),
    )


def _located(
    part: Operation, loads: int, stage: Stage, working: int, places: list[int]
) -> Operation:
    """Return a stage's operation with its places: `places` has the inputs', then the output's."""
    count = min(part.pixels, 1024)
    return part._replace(
        cost=math.ceil(part.instructions(count) / count),
        load_at=working + part.load_at,
        load_bytes=loads,
        source=places[0] + part.source,
        second=places[1] if part.kind == networks.ADD else 0,
        target=places[-1],
        constants=working,
        scratch=working + stage.constant_bytes,
    )


def _instructions(operation: Operation) -> int:
    own = operation.instructions(operation.pixels) + _PER_FLASH_BYTE * operation.load_bytes
    return round(_PER_OPERATION + own * (1 + _TURNS_SHARE))


def _layer_cost(layer: Layer, parts: list[tuple[int, int, int]]) -> LayerCost:
    needs, flash, instructions = zip((0, 0, 0), *parts, strict=True)
    return LayerCost(layer, max(needs), sum(flash), sum(instructions))
