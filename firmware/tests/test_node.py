import random
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from dotswarm._products.results import unpack
from dotswarm._simulation.emulator.files import Files
from dotswarm_node import startup
from dotswarm_node.kernels import portable
from dotswarm_node.memory import Memory
from dotswarm_node.node import Node
from dotswarm_protocol import frames, sensing, storing
from dotswarm_protocol import messages as m

BOOT, RUN = 77, 5
MATRIX = np.arange(-6, 6).reshape(4, 3) * 20
VECTOR = np.array([3, -500, 7])


class Bench:
    """A node, and a master's side of the wire."""

    def __init__(self, role_names=startup.DEFAULT_ROLES, kernels=(portable,), ram=256):
        platform = SimpleNamespace(
            chip="test",
            runtime="test",
            boot=BOOT,
            micros=lambda: 0,
            free_heap=0,
            health=lambda: (-60, 1000, 7, 1),
            backup=memoryview(bytes(2048)),
            is_short=lambda shards: False,
            collect=lambda: None,
            pause=lambda micros: None,
        )
        outbox = memoryview(bytearray(250))
        config = {
            "name": "b0",
            "files": Files(20000),
            "sensors": {"source": SimpleNamespace(read=lambda: (1, 2))},
        }
        self.node = Node(
            config, platform, outbox, Memory(ram), kernels, startup.load_roles(role_names)
        )
        self.send(m.CLAIM, 1)

    def frame(self, kind, *fields, tail=b"", run=RUN, boot=BOOT, to=None):
        frame = memoryview(bytearray(250))
        frames.begin(frame, kind, frames.HOST, to or self.node.address, run, boot)
        return frame[: frames.seal(frame, m.pack(frame, kind, fields, tail))]

    def read(self, size):
        if size:
            kind, *_, body = frames.parse(self.node.outbox[:size])
            return m.unpack(kind, memoryview(bytes(body)))

    def send(self, *arguments, **options):
        """Return the status of the reply, if there is one."""
        reply = self.read(self.node.receive(self.frame(*arguments, **options)))
        return reply and reply[0][2]

    def upload(self, shard, matrix=MATRIX):
        data = (matrix + 128).astype("u1").tobytes()
        assert self.send(m.ALLOCATE, 1, shard, matrix.shape[1], len(matrix), 0) == m.OK
        assert self.send(m.WRITE, 1, shard, 0, tail=data) == m.OK
        assert self.send(m.COMMIT, 1, shard, len(data), zlib.crc32(data)) == m.OK

    def start(self, job, shard=1, spans=(0, 4), vector=VECTOR, frame_rows=1):
        self.send(m.VECTOR, job, 0, 0, tail=vector.astype("<i2").tobytes())
        return self.send(m.RUN, job, shard, 1, 1, frame_rows, 0, 0, tail=m.pack_words(spans))

    def results(self):
        values = []
        while result := self.read(self.node.step()):
            values += unpack(result[1], result[0][3]).tolist()
        return values

    def counters(self):
        return self.read(self.node.hello())[0][7:9]


@pytest.fixture
def bench():
    bench = Bench()
    bench.upload(1)
    return bench


def test_spans_come_in_the_order_asked(bench):
    bench.start(1, spans=(2, 4, 0, 1), frame_rows=2)
    assert bench.results() == (MATRIX @ VECTOR)[[2, 3, 0]].tolist()


@pytest.mark.parametrize("in_request", [False, True])
def test_vectors_may_come_as_bytes(bench, in_request):
    vector = np.array([-128, 127, -1], "i1")
    if in_request:
        bench.send(m.RUN, 1, 1, 1, m.AS_BYTES, 4, 0, 0, tail=vector.tobytes())
    else:
        bench.send(m.VECTOR, 1, 1 | m.AS_BYTES, 1, tail=vector[1:].tobytes())
        bench.send(m.VECTOR, 1, m.AS_BYTES, 0, tail=vector[:1].tobytes())
        bench.send(m.RUN, 1, 1, 1, 2, 4, 0, 0)
    assert bench.results() == (MATRIX.astype(int) @ vector).tolist()


@pytest.mark.parametrize(("gate", "steps"), [(None, 5), (lambda work, in_viper: False, 1)])
def test_an_unbroken_job_puts_steps_first_until_it_ends_or_is_stuck(bench, gate, steps):
    bench.node.role("products").gate = gate
    bench.send(m.RUN, 1, 1, 1, m.UNBROKEN, 1, 0, 0, tail=VECTOR.astype("<i2").tobytes())
    for _ in range(steps):
        assert bench.node.steps_first
        bench.node.step()
    assert not bench.node.steps_first


def test_stop_takes_effect_at_the_next_step_and_a_late_run_cannot_undo_it(bench):
    bench.start(1)
    assert bench.node.step()
    bench.send(m.STOP, 1)
    bench.start(1)
    assert bench.results() == []


@pytest.mark.parametrize(("old", "new"), [(1, 2), (frames.ID_MASK, 0)])
def test_a_late_frame_of_an_older_job_changes_nothing(bench, old, new):
    bench.start(new)
    bench.start(old, vector=-VECTOR)
    bench.send(m.STOP, old)
    assert bench.results() == (MATRIX @ VECTOR).tolist()


def test_a_run_without_its_vector_says_which_parts_came(bench):
    bench.send(m.VECTOR, 1, 1, 2, tail=b"\1\0")
    frame = bench.frame(m.RUN, 1, 1, 1, 2, 1, 0, 0, tail=m.pack_words([0, 4]))
    assert bench.read(bench.node.receive(frame))[0] == (1, m.RUN, m.NO_VECTOR, 0b10)


def test_a_late_write_cannot_alter_a_committed_shard(bench):
    assert bench.send(m.WRITE, 1, 1, 0, tail=b"\0\0\0") == m.OK
    bench.start(1)
    assert bench.results() == (MATRIX @ VECTOR).tolist()


def test_a_shard_with_a_missing_piece_is_never_used(bench):
    bench.send(m.ALLOCATE, 1, 2, 4, 1, 0)
    assert bench.send(m.COMMIT, 1, 2, 4, zlib.crc32(b"abcd")) == m.DAMAGED
    assert bench.start(1, shard=2, spans=(0, 1)) == m.NO_SHARD


def test_releasing_a_shard_mid_job_moves_the_others_intact(bench):
    bench.upload(2, -MATRIX)
    bench.start(1, shard=2)
    bench.send(m.RELEASE, 1, 2, tail=m.pack_words([2]))
    assert bench.results() == (-MATRIX @ VECTOR).tolist()
    assert bench.node.memory.used == MATRIX.size
    assert bench.send(m.ALLOCATE, 1, 1, 3, 4, 0) == m.NO_SHARD


def test_an_oversized_shard_is_refused_and_the_next_fits(bench):
    assert bench.send(m.ALLOCATE, 1, 2, 2000, 2**32 - 1, 2**32 - 1) == m.NO_MEMORY
    bench.upload(2)


def test_a_claim_holds_until_its_run_falls_silent(bench):
    assert bench.send(m.STOP, 1, run=6) == m.NOT_CLAIMED
    for seconds in (0, 5, 10):
        bench.node.platform.micros = lambda seconds=seconds: seconds * 10**6
        assert bench.send(m.CLAIM, 1, run=6) == m.BUSY
        bench.send(m.KEEP, 1)
    bench.node.platform.micros = lambda: 16_100_000
    assert bench.send(m.CLAIM, 1, run=6) == m.OK
    assert bench.node.memory.used == 0
    assert bench.start(1) == m.NOT_CLAIMED


def test_frames_for_an_earlier_boot_or_another_board_are_not_served(bench):
    assert bench.send(m.CLAIM, 1, run=6, boot=BOOT + 1) == m.REBOOTED
    assert bench.send(m.CLAIM, 1, run=6, to=123) is None
    assert bench.node.memory.used == MATRIX.size


def test_a_board_without_a_file_system_refuses_to_store(monkeypatch):
    def unmounted(quick_mount, spare):
        raise OSError("no file system")

    monkeypatch.setattr("dotswarm_node.roles.shard_cache._Files", unmounted)
    monkeypatch.setattr(f"{__name__}.Files", lambda _: None)
    digest = bytes(storing.DIGEST_BYTES)
    assert Bench().send(storing.OPEN, 1, 1, 100, tail=digest) == m.NO_FLASH


@pytest.mark.parametrize(("bands", "is_served"), [(64, True), (65, False)])
def test_a_window_with_too_many_bands_is_refused(bands, is_served):
    bench = Bench((*startup.DEFAULT_ROLES, "sensors"), ram=8192)
    bench.send(sensing.PROBE, 1)
    assert bench.send(m.ALLOCATE, 1, 1, 2048, 4, 0) == m.OK
    fields = 1, 1, 1000, 0, 1000, 256, 256, 1, bands, 256, 1, 250, 1, 0, 0, 0, sensing.NOTHING, 0, 0
    assert bench.send(sensing.STREAM, *fields) == (m.OK if is_served else m.MALFORMED)


def test_an_absent_role_is_refused():
    assert Bench(role_names=["store"]).send(m.STOP, 1) == m.UNSUPPORTED


@pytest.mark.parametrize("spans", [(0,), (0, 5), (3, 3), (3, 1)])
def test_spans_outside_the_shard_never_reach_a_kernel(bench, spans):
    assert bench.start(1, spans=spans) == m.MALFORMED
    assert bench.results() == []


def test_a_bad_checksum_is_counted_and_the_next_request_succeeds(bench):
    frame = bench.frame(m.STOP, 1)
    frame[-1] ^= 1
    assert bench.node.receive(frame) == 0
    assert bench.counters() == (1, 0)
    bench.start(1)
    assert bench.results() == (MATRIX @ VECTOR).tolist()


def test_a_kernel_that_fails_the_self_test_is_passed_over():
    def off_by_one(entries, vectors, out, *rest):
        portable.multiply(entries, vectors, out, *rest)
        out[rest[2]] ^= 1

    broken = SimpleNamespace(**{**vars(portable), "NAME": "broken", "multiply": off_by_one})
    assert Bench(kernels=[broken, portable]).node.kernels is portable


def test_a_read_gives_a_shards_own_bytes_and_no_others(bench):
    reply = bench.read(bench.node.receive(bench.frame(m.READ, 9, 1, 3, 6)))
    assert reply == ((9, m.READ, m.OK, 0), (MATRIX[1:3] + 128).astype("u1").tobytes())
    assert bench.send(m.READ, 9, 1, 8, 5) == m.MALFORMED


def test_well_sealed_nonsense_crashes_nothing():
    bench, rng = Bench([role for role in m.ROLES if role != "gateway"]), random.Random(0)
    # An encoder of one unit, so that nonsense gets past the checks of shards.
    bench.upload(1, np.array([list(struct.pack("<IHHH2BiB3x", 1, 2, 1, 255, 200, 9, 99, 5))]) - 128)
    bench.upload(3)
    for _ in range(20000):
        kind = rng.choice(sorted(m.FIELDS.keys() - {m.CLAIM, m.RELEASE}))
        fields = [rng.choice([0, 1, 1, 1, 2, 3, 255]) for _ in m.FIELDS[kind][1:]]
        bench.send(kind, *fields, tail=rng.randbytes(rng.choice([0, 2, 40])))
        bench.node.step()
        bench.node.memory.vectors_for = -1
    for _ in range(5000):
        frame = memoryview(bytearray(250))
        frames.begin(frame, rng.choice([*m.FIELDS, 99]), 0, bench.node.address, RUN, BOOT)
        body = bytes(rng.choice([0, 0, 0, 0, 1, 1, 3, 255]) for _ in range(rng.randrange(32)))
        struct.pack_into(f"{len(body)}s", frame, frames.HEADER_BYTES, body)
        bench.node.receive(frame[: frames.seal(frame, frames.HEADER_BYTES + len(body))])
        bench.node.step()
    for old, new in ((RUN, 6), (6, RUN)):
        bench.send(m.KEEP, 0, run=old)
        bench.send(m.CLAIM, 1, run=new)
    bench.upload(1)
    bench.start(1)
    assert bench.results() == (MATRIX @ VECTOR).tolist()


def test_one_request_can_carry_the_vector_and_ask_for_all_rows(bench):
    vector = VECTOR.astype("<i2").tobytes()
    assert bench.send(m.RUN, 1, 1, 1, 0, 3, 0, 0, tail=vector[:-2]) == m.MALFORMED
    assert bench.send(m.RUN, 1, 1, 1, 0, 3, 0, 0, tail=vector) is None
    assert bench.results() == (MATRIX @ VECTOR).tolist()


def test_a_request_for_one_frame_is_refused_if_the_rows_do_not_fit_it(bench):
    bench.upload(2, np.ones((60, 1), int))
    assert bench.start(1, 2, (), np.ones(1, int), frame_rows=0) == m.MALFORMED
