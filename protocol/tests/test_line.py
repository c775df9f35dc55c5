import pytest
from hypothesis import given
from hypothesis import strategies as st

from dotswarm_protocol import air, line


def pack(frame):
    out = bytearray(line.packed_room(len(frame)))
    return bytes(out[: line.pack(frame, len(frame), out)])


def unpack(data, room=air.FRAME_BYTES):
    unpacker = line.Unpacker(room)
    return [bytes(unpacker.frame[:size]) for byte in data if (size := unpacker.feed(byte))]


def test_version_1_has_the_documented_bytes():
    assert pack(b"\x03\xff") == bytes.fromhex("19 83 fe 83 19")


@pytest.mark.parametrize("fill", [0, 3, 255])
def test_every_length_reads_back_and_avoids_a_64_byte_boundary(fill):
    for size in [*range(1, 300), air.FRAME_BYTES]:
        packed = pack(bytes([fill]) * size)
        assert unpack(packed) == [bytes([fill]) * size]
        assert len(packed) % 64
        assert min(packed.strip(bytes([line.DELIMITER]))) >= 0x80


@given(st.binary(min_size=1), st.binary(), st.integers(0, 50))
def test_noise_before_a_frame_and_text_inside_it_do_no_harm(frame, noise, at):
    packed = pack(frame)
    data = noise + packed[:at] + b"E (312) wifi: log\r\n\x1c" + packed[at:]
    assert unpack(data)[-1] == frame


def test_an_overlong_frame_is_cut_and_the_next_is_whole():
    assert unpack(pack(b"a" * 50) + pack(b"next"), room=10) == [b"a" * 10, b"next"]


def test_the_chunks_in_flight_fit_the_boards_ring():
    assert line.CHUNKS * line.CHUNK_BYTES < 259
