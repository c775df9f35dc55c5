"""Mutations of real traffic, fed to each parser that we wrote. Any exception is a failure."""

import io
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse

import dotswarm
from dotswarm._simulation.emulator.backend import Emulator
from dotswarm_node.links.mqtt_reader import PacketReader
from dotswarm_protocol import frames, line, offer_tails, packing
from rig.emulator import Tape, emulator_of
from rig.emulator import node as node_of

from .targets import Targets


def busy_fleet(key: str) -> tuple[dotswarm.Fleet, Emulator, list[Any], list[bytes], list[bytes]]:
    """Return a fleet that has done some of everything, its matrices, and its frames down and up."""
    fleet, rng = dotswarm.connect(f"emulator://?boards=2&key={key}"), np.random.default_rng(0)
    emulator, X = emulator_of(fleet), rng.integers(-128, 128, (64, 40))
    emulator.master.add_listener(tape := Tape())
    matrices = [fleet.load(one) for one in (X, scipy.sparse.csr_array(X * (X > 110)))]
    matrices[0].shuffle()
    fleet.straggle(0, speed=0.5)
    for A, order in zip([*matrices, matrices[0]], ("rows", "rows", "random"), strict=True):
        A.compute(X[0], order=order)
    fleet.pool(X[:2], "bitwise")
    model = dotswarm.FusionClassifier(4, hidden=(4,), steps=2).fit([X, X], X[:, 0] > 0, fleet)
    model.predict([X, X], fleet)
    fleet.survey()
    emulator.master.remove_listener(tape)
    return fleet, emulator, matrices, tape.down, tape.up


def mutants(samples: list[bytes], count: int, seal: bool) -> Iterator[bytes]:
    """Yield `count` damaged copies of random samples.

    With `seal`, the checksum is right, so that the damage reaches what lies behind it.
    """
    rng = random.Random(0)
    for _ in range(count):
        sample = rng.choice(samples)
        data = bytearray(sample[:-4] if seal else sample)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(min(len(data), rng.choice([48, 2000])))
            data[at] = rng.choice([0, 1, 255, rng.randrange(256)])
        if rng.random() < 0.2:
            data = data[: rng.randrange(len(data)) + 1] + rng.randbytes(rng.choice([0, 9]))
        frame = memoryview(data + bytes(4))
        mutant = bytes(frame[: frames.seal(frame, len(data))] if seal else data)
        yield mutant if mutant != sample else mutant[:-1]


def with_key(count: int, targets: Targets) -> None:
    """Check that with a key, mutated frames change nothing and are all counted as bad."""
    fleet, emulator, _matrices, down, up = busy_fleet("on")
    node, before = node_of(fleet, 0), fleet.survey()
    memory, host_before = bytes(node.memory.arena), fleet.traffic.bad_frames
    for frame in mutants(down, count, seal=True):
        node.receive(memoryview(frame))
    for frame in mutants(up, count, seal=True):
        emulator.master.receive(frame, 0)
    changes = (fleet.boards != before) + (bytes(node.memory.arena) != memory) + node.step()
    uncounted = 2 * count - (fleet.traffic.bad_frames - host_before)
    uncounted -= fleet.survey()[0].bad_frames - before[0].bad_frames
    print(f"board and host, with a key: {changes} changes {targets.at_most(changes, 0)}", end=", ")
    print(f"{uncounted} frames not counted {targets.at_most(uncounted, 0)}")


def without_key(count: int) -> None:
    """Feed mutated frames to a board and a host that have no key.

    Such frames are often valid requests, so only a crash is a failure.
    """
    fleet, emulator, _matrices, down, up = busy_fleet("off")
    for index, frame in enumerate(mutants(down, count, seal=True)):
        if index % 500 == 0:  # Or the board would soon hold nothing worth breaking.
            emulator.restart(0)
            node = node_of(fleet, 0)
            node.platform.boot = max(
                frames.parse(memoryview(one))[4]
                for one in down
                if frames.parse(memoryview(one))[2] == node.address
            )
            for sound in down[: random.Random(index).randrange(len(down))]:
                node.receive(memoryview(sound))
                for _ in range(70):
                    node.step()
        node.receive(memoryview(frame))
        node.step()
    for frame in mutants(up, count, seal=True):
        emulator.master.receive(frame, 0)


def offer_parser(count: int) -> None:
    """Feed random bytes to the parser of pooling offers."""
    rng = random.Random(0)
    for _ in range(count):
        tail, first = memoryview(rng.randbytes(rng.randrange(12))), rng.randrange(9)
        end = first + rng.randrange(12)
        with suppress(frames.FrameError):
            pairs = offer_tails.read(tail, rng.choice([1, 2, 4]), first, end, rng.randrange(4))
            assert all(first <= feature < end for feature, _ in pairs)


def serial_line(count: int) -> None:
    """Feed damaged frames to the serial line's unpacker."""
    unpacker = line.Unpacker(24)
    samples = [packing.packed(bytes(range(20)), coded) for coded in (False, True)]
    for data in mutants(samples, count, seal=False):
        assert all(len(frame) <= 32 for frame in packing.unpacked(unpacker, data))


def mqtt_stream(count: int) -> None:
    """Feed damaged packets to the firmware's MQTT reader."""
    reader = PacketReader(64)
    for data in mutants([b"\x20\2\0\0\x30\x12\0\1t" + bytes(15) + b"\xd0\0"], count, seal=False):
        stream: Any = io.BytesIO(data)
        with suppress(OSError):  # As at the stream's end.
            while True:
                reader.read(stream)
        reader.reset()


def compressed_floats(count: int) -> None:
    """Feed damaged blobs to `decompress`, which may raise only InputError."""
    signal = np.append(np.arange(70.0) ** 2 // 300, [np.nan, 7])
    samples = [
        dotswarm.compress(signal.astype(dtype), error, codec=codec)
        for dtype in ("f4", "f8")
        for error, codec in ((0.01, "rice"), (0, "rice"), (0.01, "bitzip"))
    ]
    for blob in mutants(samples, count, seal=True):
        with suppress(dotswarm.InputError):
            assert dotswarm.decompress(blob).nbytes <= 256 * len(blob)


def main(count: int = 100_000) -> None:
    """Give each parser `count` fuzzed inputs."""
    targets = Targets()
    print(f"{count:,} fuzzed inputs for each parser")
    with_key(count, targets)
    parsers: list[Callable[[int], None]] = [
        without_key,
        offer_parser,
        serial_line,
        mqtt_stream,
        compressed_floats,
    ]
    for parser in parsers:
        parser(count)
        print(f"{parser.__name__.replace('_', ' ')}: no crash")
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
