"""What a UART makes of bytes that were sent at another rate than its own."""

import termios

_RATES = {getattr(termios, name): int(name[1:]) for name in dir(termios) if name[1:].isdigit()}
_OUTPUT_SPEED = 5  # In the list from tcgetattr.


def baud_of(descriptor: int) -> int:
    """Return the rate to which a program has set a pty."""
    return _RATES.get(termios.tcgetattr(descriptor)[_OUTPUT_SPEED], 1)


def as_received(data: bytes, sent_baud: int, own_baud: int) -> bytes:
    """Return what a receiver reads of a burst, if it samples the middle of each of its own bits."""
    if sent_baud == own_baud:
        return data
    levels = "".join(f"0{f'{byte:08b}'[::-1]}1" for byte in data)  # With start and stop bits.
    step = sent_baud / own_baud  # One of the receiver's bits, in the sender's.
    received, edge = bytearray(), levels.find("0")
    while edge >= 0:
        samples = [int(edge + (bit + 0.5) * step) for bit in range(10)]
        bits = [levels[at] if at < len(levels) else "1" for at in samples]
        if bits[0] == "0":  # A shorter pulse is no start bit.
            received.append(int("".join(bits[8:0:-1]), 2))
        fall = levels.find("10", samples[9] if bits[0] == "0" else edge)
        edge = fall + 1 if fall >= 0 else -1
    return bytes(received)
