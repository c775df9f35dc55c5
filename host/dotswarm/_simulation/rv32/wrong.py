"""Simulates a board that miscalculates, by changing the products in the frames that it sends."""

from dotswarm_protocol import frames, messages, signing, slices

_WIDEST = 32  # Bits of a product. Partial sums always have them all.


def with_error(frame: bytes, error: int, key: str) -> bytes:
    """Add `error` to each product in a frame, and sign it again. Other frames stay as they are."""
    kind, *_, body = frames.parse(memoryview(frame))
    if kind not in (messages.RESULT, slices.PARTIAL):
        return frame
    fields, tail = messages.unpack(kind, body)
    bits = fields[-1] if kind == messages.RESULT else _WIDEST
    packed, half = int.from_bytes(tail, "little"), 1 << bits - 1
    values = [
        ((packed >> at) + half) % (2 * half) - half + error
        for at in range(0, 8 * len(tail) - bits + 1, bits)
    ]
    if kind == messages.RESULT:
        bits = min(_WIDEST, max(bits, *(max(value, ~value).bit_length() + 1 for value in values)))
        fields = (*fields[:-1], bits)
    packed = sum(value % (1 << bits) << bits * n for n, value in enumerate(values))
    data = packed.to_bytes((bits * len(values) + 7) // 8, "little")
    out = memoryview(bytearray(frame) + bytes(len(data)))
    size = frames.seal(out, messages.pack(out, kind, fields, data))
    if key:
        signer = signing.Signer(bytes.fromhex(key))
        size = signer.sign(out, size, signer.check(memoryview(frame)))
    return bytes(out[:size])
