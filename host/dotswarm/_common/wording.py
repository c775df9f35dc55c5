"""Formats sizes, times and lists for messages."""

from collections.abc import Iterable


def size(count: float) -> str:
    """Format a count of bytes in decimal units, such as "1.5 kB"."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.{0 if count >= 100 * scale else 1}f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    """Format a time in seconds or milliseconds, to three significant digits or more."""
    if seconds >= 999.5:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 board" or "3 boards"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[object], most: int = 8) -> str:
    """Join words as "a, b and c", counting those past the first `most`."""
    texts = [str(word) for word in words]
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def is_printable(text: str) -> bool:
    """Say whether text has no control character but the joiners that Persian and emoji need."""
    return text.replace("\N{ZWJ}", "").replace("\N{ZWNJ}", "").isprintable()


def printable(text: str) -> str:
    """Escape control characters, since text from a board or a file ends up in terminals."""
    return "".join(c if is_printable(c) else ascii(c)[1:-1] for c in text)
