"""Every version of the network role's kernel against LiteRT, and against malformed operations."""

import random
from array import array

import numpy as np
import pytest

import dotswarm
from dotswarm._networks.boards.ends import from_floats
from dotswarm._networks.boards.operations import Operation
from dotswarm._networks.boards.program import compile_graph
from dotswarm._provision.compiler import NETWORK_MODULE, machine_code
from dotswarm_node.kernels import portable_network
from dotswarm_node.refusal import RefusalError
from dotswarm_node.roles.network import check
from dotswarm_protocol import networks
from rig import chips
from rig.board_programs import WORKSPACE_AT, Chain, kernel_calls, random_inputs
from rig.kernels import on_chip, under_cpython, under_micropython
from rig.random_networks import STAGES, random_model
from rig.tflite_files import run_litert

KINDS = range(networks.QUANTIZE + 1)


@pytest.fixture(scope="module")
def calls():
    """The calls of many programs. Each program's last one must leave what LiteRT gives."""
    models = [random_model(seed) for seed in range(2 * len(STAGES))]
    models.append(Chain(1301).dense(18).to_bytes())  # In slices, and in two lots of channels.
    models.append(Chain(2, 3, 430).depthwise(3).to_bytes())  # In two lots.
    found = []
    for n, model in enumerate(models):
        network = dotswarm.load_network(model)
        program, x = compile_graph(network.graph), random_inputs(network, 1, n)
        own = list(kernel_calls(program, x[0], most_pixels=2**30 if n % 3 else 47))
        output = own[-1].expected[WORKSPACE_AT + program.output_at :] if own else x.tobytes()
        assert output.startswith(run_litert(model, x).tobytes())
        found += own
    found += calls_from_floats()
    assert {call.operation.kind for call in found} == set(KINDS)
    return found


def calls_from_floats():
    """Return the calls of a program that takes floats at and beside each rounding's edge."""
    network = Chain(900).softmax().load()
    edges = ((np.arange(-150, 150) + 0.5) * network.input_scale).astype(np.float32)
    floats = np.hstack([np.nextafter(edges, -100), edges, np.nextafter(edges, 100)])
    floats[:4] = -3e38, 3e38, -0.0, 1e-45
    numbers = np.random.default_rng(0).permutation(900)
    program = compile_graph(from_floats(network.graph, 900, numbers))
    *calls, softmax = kernel_calls(program, floats.view(np.int8), most_pixels=500)
    quantized = softmax.arguments[0][WORKSPACE_AT + softmax.operation.source :]
    assert quantized.startswith(network.quantize(floats[numbers]).tobytes())
    return calls


def assert_same(calls, run):
    results = run([("run", *call.arguments) for call in calls])
    for call, (arena, _) in zip(calls, results, strict=True):
        found = call.without_scratch(bytes.fromhex(arena))
        assert found == call.without_scratch(call.expected), call.operation


def test_under_cpython(calls):
    assert_same(calls, lambda some: under_cpython(portable_network, some))


@pytest.mark.parametrize("module", ["portable_network", "viper_network"])
def test_under_micropython(micropython, tmp_path, calls, module):
    assert_same(calls, lambda some: under_micropython(micropython, tmp_path, module, some))


@pytest.mark.parametrize("arch", chips.ARCHITECTURES)
def test_machine_code_on_each_chip(calls, arch):
    assert_same(calls, lambda some: on_chip(arch, "machine_network", some))


@pytest.mark.parametrize("kind", [networks.CONVOLVE, networks.DENSE])
@pytest.mark.parametrize("arch", chips.ARCHITECTURES)
def test_machine_code_rounds_as_the_portable_kernel_at_every_shift(arch, kind):
    rng, shifts = np.random.default_rng(0), np.repeat(np.arange(-31, 31), 8)
    multipliers = rng.choice([2**30, 2**31 - 1, *rng.integers(2**30, 2**31, 2)], len(shifts))
    # Sums whose results lie in the range of int8, and near to halves where they can.
    halves = rng.integers(-100, 100, len(shifts)) + 0.5
    sums = np.round(halves * 2.0 ** (31 - shifts) / multipliers) + rng.integers(-1, 2, len(shifts))
    largest = 2**31 - 1 >> np.maximum(shifts, 0)
    fractions = rng.choice([0, 2**32 - 1, 2**31], len(shifts))
    scales = np.stack([sums.clip(-largest, largest), multipliers, shifts, fractions], 1)
    count, constants = len(shifts), scales.astype(np.int64).astype("<i4").tobytes()
    operation = Operation(
        kind, scratch=4, constants=20, target=20 + 20 * count, out_rows=5, out_channels=count
    )._replace(channels=count)
    arena = bytearray(20) + constants + bytes(9 * count)
    call = "run", arena, array("i", operation), 0, 0, 5
    ((found, _),), ((expected, _),) = (
        on_chip(arch, "machine_network", [call]),
        under_cpython(portable_network, [call]),
    )
    assert found[40:] == expected[40:]
    assert len(set(bytes.fromhex(found)[-count:])) > 100


def damaged(operation, rng, size):
    """Return an operation with a few words changed, to values that lie near some limit."""
    words = [word % 2**32 for word in operation]
    for at in rng.sample(range(len(words)), rng.randint(1, 3)):
        near = words[at] + rng.choice([-4, -1, 1, 3, 4, 16])
        odd = 0, 1, near, near, near, size - 4 * rng.randrange(40), 2**16, 2**31, 2**32 - 4
        words[at] = rng.choice(odd) % 2**32
    return array("I", words)


@pytest.mark.parametrize("arch", chips.ARCHITECTURES)
def test_an_operation_that_passes_the_check_stays_within_the_workspace(calls, arch):
    """The rig faults at any access beyond the arena's end, and a margin shows one before it."""
    rng, accepted, refused = random.Random(0), [], 0
    margin = bytes(range(256))
    while len(accepted) < 160:
        call = rng.choice(calls)
        space = call.arguments[0][WORKSPACE_AT:]
        words = damaged(call.operation, rng, len(space))
        try:
            pixels = check(words, len(space))
        except RefusalError:
            refused += 1
            continue
        if Operation(*words).taps < 1000:  # The check bounds memory, and not time.
            count = min(pixels, 6)
            accepted.append(("run", margin + space, words, len(margin), pixels - count, count))
    assert refused > 40
    for arena, _ in on_chip(arch, "machine_network", accepted):
        assert arena.startswith(margin.hex())


def test_the_estimate_of_instructions_is_near_their_count(calls):
    code = machine_code("rv32imc", NETWORK_MODULE)["network"]
    for kind in KINDS:
        own = [call for call in calls if call.operation.kind == kind][:12]
        counted = chips.run("rv32imc", [(code, *call.arguments) for call in own], True).instructions
        estimated = sum(call.operation.instructions(call.arguments[-1]) for call in own)
        assert estimated == pytest.approx(counted, rel=0.15), kind
