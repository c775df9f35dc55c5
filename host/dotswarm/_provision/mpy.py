"""Finds and replaces viper functions in an .mpy file of version 6 (MicroPython's mpyfiles.rst)."""

import io

_BYTECODE, _VIPER = 0, 2
_RUNTIME_TABLE, _STR, _BYTES, _TUPLE = 0, 5, 6, 10
_HAS_ARCH_FLAGS = 0x40


def viper_functions(data: bytes) -> list[bytes]:
    """Return the machine code of each viper function, in the order of the source."""
    return [code for _, code in _read(data)[1]]


def with_machine_code(data: bytes, codes: list[bytes]) -> bytes:
    """Put machine code in place of each of a module's viper functions, in the source's order."""
    constants, functions = _read(data)
    if constants[0] != _RUNTIME_TABLE:
        raise ValueError("machine code looks for the runtime in the module's first constant")
    for (span, _), code in reversed(list(zip(functions, codes, strict=True))):
        data = data[: span.start] + _varint(len(code) << 3 | _VIPER) + code + data[span.stop :]
    return data


def _read(data: bytes) -> tuple[list[int], list[tuple[slice, bytes]]]:
    """Parse an .mpy file; return its constants' kinds, and its viper functions' spans and code."""
    stream = io.BytesIO(data)
    header = stream.read(4)
    if header[:2] != b"M\6":
        raise ValueError("not an .mpy file of version 6")
    if header[2] & _HAS_ARCH_FLAGS:
        _read_varint(stream)
    names, constants = _read_varint(stream), _read_varint(stream)
    for _ in range(names):
        if not (length := _read_varint(stream)) & 1:  # An odd one is the number of a built-in name.
            stream.read((length >> 1) + 1)
    return [_skip_constant(stream) for _ in range(constants)], _functions(stream)


def _read_varint(stream: io.BytesIO) -> int:
    """Read a variable-length unsigned integer: seven bits to a byte, highest first."""
    value = 0
    while True:
        byte = stream.read(1)[0]
        value = value << 7 | byte & 127
        if byte < 128:
            return value


def _varint(number: int) -> bytes:
    shifts = reversed(range(0, number.bit_length(), 7))
    return bytes(number >> shift & 127 | 128 * bool(shift) for shift in shifts)


def _skip_constant(stream: io.BytesIO) -> int:
    kind = stream.read(1)[0]
    if kind == _TUPLE:
        for _ in range(_read_varint(stream)):
            _skip_constant(stream)
    elif kind >= _STR:
        stream.read(_read_varint(stream) + (kind in (_STR, _BYTES)))
    return kind


def _functions(stream: io.BytesIO) -> list[tuple[slice, bytes]]:
    """Read a function and its children; return each viper function's span and machine code."""
    start, head = stream.tell(), _read_varint(stream)
    kind, has_children, code = head & 3, head & 4, stream.read(head >> 3)
    if kind not in (_BYTECODE, _VIPER):
        raise ValueError("only bytecode and viper are understood")
    found = []
    if kind == _VIPER:
        found.append((slice(start, stream.tell()), code))
        _read_varint(stream)  # Its scope's flags.
    for _ in range(_read_varint(stream) if has_children else 0):
        found += _functions(stream)
    return found
