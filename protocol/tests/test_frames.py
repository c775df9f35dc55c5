import hmac
import zlib

import pytest

from dotswarm_protocol import frames, messages, signing, topics


def build(kind, fields, tail=b""):
    frame = memoryview(bytearray(frames.MIN_FRAME_BYTES))
    frames.begin(frame, kind, 0x11223344 & frames.ID_MASK, frames.HOST, 7, 0xBEEF)
    return bytes(frame[: frames.seal(frame, messages.pack(frame, kind, fields, tail))])


def with_checksum(data):
    return memoryview(data + zlib.crc32(data).to_bytes(4, "little"))


def test_version_1_has_the_documented_bytes():
    expected = bytes.fromhex(
        "01 00 22 44332211 00000000 07000000 efbe 05000000 09000000 0200 20 ffffffff"
    )
    assert build(messages.RESULT, (5, 9, 2, 32), b"\xff" * 4) == with_checksum(expected)


def test_version_1_has_the_documented_topics():
    address = frames.address_of("b0")
    assert address == zlib.crc32(b"b0") % (2**30 - 2) + 1
    assert topics.topic("lab", address) == f"dotswarm/lab/{address:08x}"
    assert topics.topic("lab", frames.HOST) == "dotswarm/lab/host"
    assert topics.topic("lab", frames.EVERYONE) == "dotswarm/lab/all"


@pytest.mark.parametrize("kind", messages.FIELDS)
def test_every_message_reads_back(kind):
    fields = tuple(range(1, len(messages.FIELDS[kind])))
    *header, body = frames.parse(memoryview(build(kind, fields, b"tail")))
    assert header == [kind, 0x11223344, frames.HOST, 7, 0xBEEF]
    assert messages.unpack(kind, body) == (fields, b"tail")


def test_any_flipped_bit_cut_or_extra_byte_is_caught():
    frame = build(messages.STOP, (5,))
    number = int.from_bytes(frame)
    damaged = [(number ^ 1 << bit).to_bytes(len(frame)) for bit in range(8 * len(frame))]
    for bad in damaged + [frame[:end] for end in range(len(frame))] + [frame + b"\0"]:
        with pytest.raises(frames.FrameError, match="checksum"):
            frames.parse(memoryview(bad))


def test_another_version_is_named_whatever_its_header():
    with pytest.raises(frames.VersionError) as caught:
        frames.parse(with_checksum(b"\2"))
    assert caught.value.args == (2,)


def test_a_frame_with_an_unknown_flag_is_dropped():
    frame = bytearray(build(messages.STOP, (5,))[:-4])
    frame[1] = 4
    with pytest.raises(frames.FrameError, match="flags"):
        frames.parse(with_checksum(bytes(frame)))


def test_the_longest_lists_fit_the_smallest_frame():
    for kind, tail in (
        (messages.DISCOVER, 4 * messages.MAX_EXCUSED),
        (messages.RELEASE, 4 * messages.MAX_SHARDS),
        (messages.RUN, 8 * messages.MAX_SPANS),
        (messages.RESULT, 4 * messages.MAX_BATCH),
    ):
        assert tail <= messages.tail_room(kind, frames.MIN_FRAME_BYTES)


def test_a_tag_is_an_hmac_and_every_bit_of_it_is_checked():
    key, frame = bytes(range(16)), memoryview(bytearray(build(messages.STOP, (1,)) + bytes(16)))
    discarded = []
    signer = signing.Signer(key, lambda hashed, digest: discarded.append(hashed.digest() == digest))
    signer.sign(frame, len(frame) - 16, 2**63 + 5)
    assert frame[-12:-4] == hmac.digest(key, bytes(frame[:1]) + frame[2:-12], "sha256")[:8]
    assert discarded == [True, True]
    assert signer.check(frame) == 2**63 + 5
    for bit in range(64):
        forged = bytearray(frame)
        forged[-12 + bit // 8] ^= 1 << bit % 8
        with pytest.raises(signing.ForgeryError):
            signer.check(memoryview(forged))
