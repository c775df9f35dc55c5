import random

import pytest

from dotswarm_node.links.mqtt_reader import PacketReader

PINGRESP = b"\xd0\0"
SHORT = b"\x30\6\0\1tabc"
LONG = b"\x30\x82\1\0\1t" + bytes(range(127))
TOO_LONG = b"\x30\xe8\7" + b"\x30" * 1000


class Stream:
    """Like a non-blocking socket: None when there is nothing yet, and 0 at the end."""

    def __init__(self, data, piece):
        self.data, self.piece, self.ended = data, piece, False

    def readinto(self, buffer):
        count = min(len(buffer), self.piece, len(self.data))
        buffer[:count], self.data = self.data[:count], self.data[count:]
        return count or (0 if self.ended else None)


def drain(reader, stream):
    packets = []
    while stream.data or reader.next_at:
        if (body := reader.read(stream)) is not None:
            packets.append((reader.kind, bytes(body)))
    return packets


@pytest.mark.parametrize("piece", [1, 2, 7, 139, 10_000])
def test_packets_come_whole_however_the_stream_is_cut(piece):
    stream = Stream(SHORT + LONG + PINGRESP + TOO_LONG + LONG + SHORT + LONG[:50], piece)
    long, short = (0x30, LONG[6:]), (0x30, b"abc")
    assert drain(PacketReader(140), stream) == [short, long, (0xD0, b""), long, short]


def test_a_stream_that_ends_mid_packet_gives_an_error_and_no_packet():
    reader, stream = PacketReader(140), Stream(LONG[:10], 100)
    assert drain(reader, stream) == []
    stream.ended = True
    with pytest.raises(OSError):  # noqa: PT011
        reader.read(stream)


def test_seeded_streams_give_their_packets_and_skip_the_large():
    rng = random.Random(0)
    for _ in range(300):
        sizes = rng.choices([0, 1, 127, 128, 136, 137, 138, 256, 16383, 16384], k=8)
        bodies, data = [rng.randbytes(size) for size in sizes], b""
        for size, body in zip(sizes, bodies):
            digits = [size >> shift & 127 for shift in (0, 7, 14) if size >> shift or not shift]
            data += bytes([0x90, *(digit | 128 for digit in digits[:-1]), digits[-1]]) + body
        reader = PacketReader(140)
        found = drain(reader, Stream(data, rng.randrange(20, 150)))
        assert found == [(0x90, body) for body in bodies if len(body) <= 137]
        assert reader.is_drained()


def test_the_reader_is_not_drained_while_it_holds_part_of_another_packet():
    reader = PacketReader(140)
    assert drain(reader, Stream(SHORT + LONG[:1], 100)) == [(0x30, b"abc")]
    assert not reader.is_drained()


@pytest.mark.parametrize("length", [b"\xff" * 5, b"\x81\x80\0"])
def test_a_length_of_five_bytes_or_of_needless_ones_is_an_error(length):
    with pytest.raises(OSError):  # noqa: PT011
        drain(PacketReader(140), Stream(b"\x30" + length, 100))
