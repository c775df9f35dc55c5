"""Turns a file's bytes into text, and that text into pieces of whole lines."""

import re
from collections.abc import Callable, Iterator

from dotswarm._common.errors import InputError

from .notes import Notes, name_lines

PIECE_CHARS = 16_384
# Latin-1 takes any byte, and digits and separators are the same in every code page.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_PADDING = re.compile(r'(?<!\0)\0(?!\0)|(?<=[^\0\n\r\d])\0++(?=[,;|\t"\r\n])')
_CUT = re.compile(r"^[^\0\n]*+\0[^\n]*(?<=\0)", re.MULTILINE)
_MOST_CUTS = 1000


def decode(data: bytes) -> str:
    """Return the text that a file's bytes encode."""
    from charset_normalizer import from_bytes

    # A table is no prose, and scoring it as prose takes valid UTF-8 for a code page. With nothing
    # to score, the first encoding that fits every byte wins.
    matches = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=1e9,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    return str(matches.best())


def clean_lines(text: str, notes: Notes) -> str:
    """End every line with a line feed, and drop what a power cut left half written.

    A file system fills the part that it never got with zero bytes. Zero bytes that only pad a field
    are dropped without a note.
    """
    if "\0" in text:
        text = replace_all(_PADDING, "", text)
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    text = text.replace("\n\ufeff", "\n")  # Files that were joined each had a byte-order mark.
    if "\0" not in text:
        return text
    lines, line, at = [], 1, 0
    for cut in _CUT.finditer(text):
        line, at = line + text.count("\n", at, cut.start()), cut.start()
        lines.append(line)
        if line == 1 or len(lines) > _MOST_CUTS:
            raise InputError(
                f"{notes.file} is neither text nor a .npy, .npz or .mat file. "
                "Save it as CSV or .npy."
            )
    notes.skipped.append(f"{name_lines(lines)} up to the zero bytes (as a power cut leaves them)")
    return _CUT.sub("", text)


def pieces(text: str) -> Iterator[str]:
    """Yield a text in pieces of whole lines, so that work on one piece takes little memory."""
    at = 0
    while at < len(text):
        end = text.find("\n", at + PIECE_CHARS) + 1 or len(text)
        yield text[at:end]
        at = end


def lines_of(text: str) -> Iterator[str]:
    """Yield a text's lines without their ends."""
    for piece in pieces(text):
        yield from piece.removesuffix("\n").split("\n")


def replace_all(
    pattern: re.Pattern[str], new: str | Callable[[re.Match[str]], str], text: str
) -> str:
    """Do as `pattern.sub`, for matches within a line, without a list of them all in memory."""
    return "".join(pattern.sub(new, piece) for piece in pieces(text))


def _tail(text: str) -> str:
    """Return a text's last 200 lines that are not empty, without copying the rest."""
    at = len(text)
    for _ in range(200):
        while at and text[at - 1] == "\n":
            at -= 1
        at = max(text.rfind("\n", 0, at), 0)
    return text[at:]


def last_lines(text: str) -> list[str]:
    """Return up to 50 of the last lines that have a digit, or else any that are not blank.

    Titles and headers may hold any character, so these decide a file's format.
    """
    lines = [line.strip() for line in _tail(text).split("\n")]
    return ([line for line in lines if re.search(r"\d", line)] or [*filter(None, lines)])[-50:]
