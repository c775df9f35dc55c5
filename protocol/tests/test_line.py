import zlib
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dotswarm_protocol import air, hamming, line
from dotswarm_protocol.packing import packed as pack
from dotswarm_protocol.packing import unpacked


def sealed(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def unpack(data, room=air.FRAME_BYTES):
    return unpacked(line.Unpacker(room), data)


def flipped(data, *bits):
    return (int.from_bytes(data, "little") ^ sum(1 << bit for bit in bits)).to_bytes(
        len(data), "little"
    )


def test_version_1_has_the_documented_bytes():
    assert pack(b"\x03\xff") == bytes.fromhex("19 7f fe 7f 19")
    assert pack(b"\1", coded=True).hex() == "1ac1dcf0c1c7dcf0c1c7dcf0db1919"


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("fill", [0, 3, 255])
def test_every_length_reads_back_and_avoids_a_64_byte_boundary_and_ctrl_c(fill, coded):
    for size in [*range(14, 150), air.FRAME_BYTES - 4]:
        packed = pack(sealed(bytes([fill]) * size), coded)
        assert unpack(packed) == [sealed(bytes([fill]) * size)]
        assert len(packed) % 64
        assert min((byte ^ 3).bit_count() for byte in packed) > 1


@given(st.binary(min_size=14).map(sealed), st.binary(), st.integers(0, 50))
def test_noise_before_a_frame_and_text_inside_it_do_no_harm(frame, noise, at):
    packed = pack(frame)
    data = noise + packed[:at] + b"E (312) wifi: log\r\n\x1c" + packed[at:]
    assert unpack(data)[-1] == frame


def test_an_overlong_frame_is_dropped_and_the_next_is_whole():
    frames = sealed(b"a" * 50), sealed(b"b" * 14)
    assert unpack(b"".join(map(pack, frames)), room=20) == [frames[1]]


def test_a_coded_frame_survives_any_one_flip_after_its_first_byte():
    frame = sealed(bytes(range(30)))
    packed = pack(frame, coded=True)
    assert all(unpack(flipped(packed, bit)) == [frame] for bit in range(8, 8 * len(packed)))


def test_a_word_with_one_flip_is_mended_and_one_with_two_is_known():
    word = bytearray(b"dotswarm\0")
    word[8] = hamming.check_of(word)
    for bits in [*combinations(range(72), 1), *combinations(range(72), 2)]:
        spoilt = bytearray(flipped(word, *bits))
        assert hamming.correct(spoilt) == len(bits)
        assert len(bits) == 2 or spoilt[:8] == word[:8]


def test_the_chunks_in_flight_fit_the_boards_ring():
    assert line.CHUNKS * line.CHUNK_BYTES < 259
