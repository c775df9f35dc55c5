"""MicroPython images: downloaded once, and checked before every use.

An image is a bootloader, a partition table and an application. The first and the last each end
with the SHA-256 of their contents, and the table with its MD5, so a damaged one cannot pass.
"""

import hashlib
import re
import struct
from pathlib import Path

from dotswarm._common.errors import InputError
from dotswarm._files.downloads import MAX_BYTES, cached
from dotswarm._settings.folders import cache_folder

from .chips import FAMILIES, Chip, Family
from .compiler import MICROPYTHON_VERSION

SOURCE = "https://micropython.org/resources/firmware"
RELEASE = "20260824-v1.29.0"

_TABLE_AT, _APPLICATION_AT = 0x8000, 0x10000
_MAGIC, _HEADER_BYTES = 0xE9, 24
_TABLE_DIGEST = b"\xeb\xeb" + b"\xff" * 14


def fetch(chip: Chip) -> Path:
    """Return the path of a checked image for a chip, downloading it on first use."""
    path = cache_folder() / "images" / f"{chip.build}-{RELEASE}.bin"
    remedy = "download it yourself, and pass it with --image"
    cached(f"{SOURCE}/{path.name}", path, lambda data: _fault(data, chip.family), remedy)
    return path


def check(path: Path, family: Family) -> Path:
    """Return the path of a user's image, or raise InputError if it is damaged or unsuitable."""
    try:
        with path.open("rb") as file:
            problem = _fault(file.read(MAX_BYTES), family)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}; check the path.") from None
    if problem:
        raise InputError(f"{path} {problem}; use {family.board}-{RELEASE}.bin from {SOURCE}.")
    return path


def _fault(data: bytes, family: Family) -> str | None:
    """Say what is wrong with an image for this chip, if anything."""
    if len(data) < _HEADER_BYTES or data[0] != _MAGIC:
        return "is not an ESP32 image"
    (image_id,) = struct.unpack_from("<H", data, 12)
    if image_id != family.image_id:
        other = next((f.name for f in FAMILIES.values() if f.image_id == image_id), "another chip")
        return f"is for {other}, and the board has an {family.name}"
    table = data[_TABLE_AT - family.offset : _APPLICATION_AT - family.offset]
    application = data[_APPLICATION_AT - family.offset :]
    entries, _, rest = table.partition(_TABLE_DIGEST)
    whole_table = rest[:16] == hashlib.md5(entries, usedforsecurity=False).digest()
    if not (_is_whole(data) and whole_table and _is_whole(application)):
        return "fails its own hashes, so it is damaged or not a whole image"
    version = re.search(rb"MicroPython v(\d+)\.(\d+)", application)
    if version and (int(version[1]), int(version[2])) < MICROPYTHON_VERSION:
        return f"holds {version[0].decode()}, which is too old"
    return None


def _is_whole(program: bytes) -> bool:
    """Say whether a bootloader or application matches the SHA-256 that follows its segments."""
    if len(program) < _HEADER_BYTES or program[0] != _MAGIC:
        return False
    end = _HEADER_BYTES
    for _ in range(program[1]):
        end += 8 + int.from_bytes(program[end + 4 : end + 8], "little")
    end = (end | 15) + 1
    return hashlib.sha256(program[:end]).digest() == program[end : end + 32]
