"""Small flash images in the form of MicroPython's, with nothing in them that runs."""

import hashlib
import struct

# From the chips' own documents: an image's chip id, and where the ROM looks for the bootloader.
CHIPS = {"ESP32": (0, 0x1000), "ESP32-S3": (9, 0), "ESP32-C3": (5, 0), "ESP32-C6": (13, 0)}


def make_image(chip: str, version: str = "1.29.0") -> bytes:
    """Return an image with valid hashes that claims this chip and MicroPython version."""
    chip_id, offset = CHIPS[chip]
    entries = b"\xaa\x50" + bytes(30)
    table = entries + b"\xeb\xeb" + b"\xff" * 14 + hashlib.md5(entries).digest()
    image = _program(chip_id, b"boot").ljust(0x8000 - offset, b"\xff") + table
    application = _program(chip_id, f"MicroPython v{version} on".encode().ljust(64))
    return image.ljust(0x10000 - offset, b"\xff") + application


def _program(chip_id: int, segment: bytes) -> bytes:
    header = struct.pack("<BBBBIB3xHBHH4xB", 0xE9, 1, 2, 0x20, 0, 0xEE, chip_id, 0, 0, 0xFFFF, 1)
    checksum = 0xEF
    for byte in segment:
        checksum ^= byte
    data = header + struct.pack("<II", 0x3FC80000, len(segment)) + segment
    data += bytes(15 - len(data) % 16) + bytes([checksum])
    return data + hashlib.sha256(data).digest()
