"""The codec of Hu and Koibuchi: prediction, bit rounding and a bit mask, with its errata mended.

Each value is coded as its difference from the least value. That is predicted from the three before
it if possible, and otherwise cut to the bits that the error bound needs. Every value is checked
against the bound as it will be decoded. One that fails, or is not finite, keeps all its bits.
"""

import struct

from .floats import FIELD_BITS, DamageError, bit_length, from_bits, least_exponent, to_bits

_HEADER = "<hB"  # unit (the paper's -x), flag bits (its f); then the least value, and the bits
_MATCHED = (0, 2, 4, 8)  # Bits of the fraction, for each position of the mask.
_ZERO, _WHOLE = 0, 1  # Exponents that stand for no difference, and for a value's own bits.


class _Form:
    """How one payload writes differences: as multiples of 2^unit, in strings of 0 and 1."""

    def __init__(self, width: int, unit: int, flags: int, least: int) -> None:
        self.width, self.flags, self.least = width, flags, least
        self.exponent_bits = FIELD_BITS[width][0]
        self.shift = unit - least_exponent(width)
        self.offset = unit - 2 + (1 << self.exponent_bits - 1)  # From a bit length to an exponent.

    def rounded(self, difference: int) -> "str | None":
        """Return the exponent and the fraction's b bits, if the exponent can be written."""
        exponent = self.offset + bit_length(difference) if difference else _ZERO
        if difference and not _WHOLE < exponent < (1 << self.exponent_bits) - 1:
            return None
        return _spell(exponent, self.exponent_bits) + bin(difference)[3:]

    def value(self, difference: int) -> int:
        """Return the bits of the float that a difference stands for."""
        return to_bits(
            self.least + (difference << self.shift), least_exponent(self.width), self.width
        )


def encode(values: "list[int]", width: int, bound: int, use_mask: bool = True) -> bytes:
    """Compress floats of `width` bytes, each to within `bound`.

    `values` are the floats' bits. `bound` is positive, and a whole number as `from_bits` gives.
    """
    wholes = [from_bits(bits, width) for bits in values]
    finite = sorted(whole for whole in wholes if whole is not None) or [0]
    unit = bit_length(bound) - 1 + least_exponent(width)
    form = _Form(width, unit, 0, finite[0])
    widest = form.rounded(finite[-1] - finite[0] >> form.shift) or "1" * form.exponent_bits
    form.flags = min((widest + "0").index("0") + 1, form.exponent_bits)
    mask = form.rounded(finite[len(finite) // 2] - finite[0] >> form.shift) if use_mask else None
    mask = mask or _spell(_ZERO, form.exponent_bits)

    def is_near(difference: int, whole: int) -> bool:
        if abs(form.least + (difference << form.shift) - whole) > bound:
            return False
        decoded = from_bits(form.value(difference), width)
        return decoded is not None and abs(decoded - whole) <= bound

    codes, history = [mask], [0, 0, 0]
    for bits, whole in zip(values, wholes):
        code, difference = "0" + _spell(_WHOLE, form.exponent_bits) + _spell(bits, 8 * width), None
        if whole is not None:
            for kind, guess in enumerate(_guesses(history)):
                if is_near(guess, whole):
                    code, difference = "1" + _spell(kind, 2), guess
                    break
            else:
                cut = whole - form.least >> form.shift
                rounded = form.rounded(cut)
                if rounded and len(rounded) < 8 * width and is_near(cut, whole):
                    code, difference = "0" + _masked(rounded, mask, form), cut
        codes.append(code)
        if difference is not None:
            history = [difference, history[0], history[1]]
    stream = "".join(codes) + "0" * 7
    head = struct.pack(_HEADER, unit, form.flags) + form.value(0).to_bytes(width, "little")
    return head + bytes(int(stream[at : at + 8], 2) for at in range(0, len(stream) - 7, 8))


def decode(data: "bytes | memoryview", count: int, width: int) -> "list[int]":
    """Return the bits of each of `count` floats, or raise DamageError."""
    start = struct.calcsize(_HEADER) + width
    least = from_bits(int.from_bytes(data[start - width : start], "little"), width)
    if least is None or 3 * count > 8 * (len(data) - start):
        raise DamageError("cut short")
    unit, flags = struct.unpack_from(_HEADER, data, 0)
    form, stream = _Form(width, unit, flags, least), _Stream(data[start:])
    if not 0 <= form.shift < 2100 or not 0 < flags <= form.exponent_bits:
        raise DamageError("bad header")
    mask = stream.rounded(form, "")
    values: list[int] = []
    history = [0, 0, 0]
    while len(values) < count:
        if stream.take(1) == "1":
            difference = (_guesses(history) + (0,))[int(stream.take(2), 2)]
        else:
            known = stream.take(flags)
            if "0" not in known:
                known = mask
                if stream.take(1) == "1":
                    known = mask[: form.exponent_bits + _MATCHED[int(stream.take(2), 2)]]
            rounded = stream.rounded(form, known)
            exponent = int(rounded[: form.exponent_bits], 2)
            if exponent == _WHOLE:
                values.append(int(stream.take(8 * width), 2))
                continue
            difference = int("1" + rounded[form.exponent_bits :], 2) if exponent else 0
        values.append(form.value(difference))
        history = [difference, history[0], history[1]]
    return values


class _Stream:
    """Reads a payload's bits, as strings of 0 and 1."""

    def __init__(self, data: "bytes | memoryview") -> None:
        self._bits, self._at = "".join(_spell(byte, 8) for byte in data), 0

    def take(self, count: int) -> str:
        """Return the next `count` bits."""
        self._at += count
        if self._at > len(self._bits):
            raise DamageError("cut short")
        return self._bits[self._at - count : self._at]

    def rounded(self, form: _Form, known: str) -> str:
        """Read the rest of an exponent and its fraction."""
        known += self.take(max(0, form.exponent_bits - len(known)))
        exponent = int(known[: form.exponent_bits], 2)
        length = form.exponent_bits + (exponent - form.offset - 1 if exponent > _WHOLE else 0)
        return known + self.take(max(0, length - len(known)))


def _guesses(history: "list[int]") -> "tuple[int, ...]":
    last, second, third = history
    return last, 2 * last - second, 3 * (last - second) + third


def _masked(rounded: str, mask: str, form: _Form) -> str:
    flag = "1" * form.flags
    if rounded == mask:
        return flag + "0"
    for position in range(len(_MATCHED) - 1, -1, -1):
        length = form.exponent_bits + _MATCHED[position]
        if length <= len(rounded) and rounded[:length] == mask[:length]:
            return flag + "1" + _spell(position, 2) + rounded[length:]
    return rounded


def _spell(number: int, bits: int) -> str:
    return bin(number | 1 << bits)[3:]
