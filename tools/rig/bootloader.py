"""An ESP32's serial bootloader, enough of it for the real esptool to identify and flash a chip.

It follows Espressif's "Serial Protocol" page, and poses as a flasher stub that already runs.
"""

import hashlib
import struct
import zlib

FLASH_BYTES = 4 * 2**20

_SYNC, _READ_REG, _BEGIN, _DATA, _MD5, _SECURITY, _ERASE = 0x08, 0x0A, 0x10, 0x11, 0x13, 0x14, 0xD0
_WRITE_REG = 0x09
_FLASH_ID = 0x1640EF  # A Winbond part of 4 MB.

# By chip: its id in images (the first ESP32 reports none), and the registers that esptool reads.
_CHIPS: dict[str, tuple[int | None, dict[int, int]]] = {
    "ESP32": (None, {0x40001000: 0x00F01D83, 0x3FF42080: _FLASH_ID, 0x3FF40014: 347}),
    "ESP32-S3": (9, {0x60002058: _FLASH_ID}),
    "ESP32-C3": (5, {0x60002058: _FLASH_ID}),
    "ESP32-C6": (13, {0x60003058: _FLASH_ID}),
    "ESP32-H2": (16, {0x60003058: _FLASH_ID}),
}
# The registers that hold the low four and the high two bytes of the MAC address.
_MAC_AT = {
    "ESP32": (0x3FF5A004, 0x3FF5A008),
    "ESP32-S3": (0x60007044, 0x60007048),
    "ESP32-C3": (0x60008844, 0x60008848),
    "ESP32-C6": (0x600B0844, 0x600B0848),
    "ESP32-H2": (0x600B0844, 0x600B0848),
}
_WATCHDOG_AT = {"ESP32-S3": 0x60008098, "ESP32-C3": 0x60008090}  # Its top bit starts it.
_FORCE_DOWNLOAD_AT = 0x6000812C  # On an S3, in the lowest bit.


class Bootloader:
    """A simulated chip's bootloader, with the flash that esptool writes to."""

    def __init__(self, chip: str, mac: str) -> None:
        self.flash = bytearray(b"\xff" * FLASH_BYTES)
        self.erasures = 0
        self._chip_id, registers = _CHIPS[chip]
        self.registers = dict(registers)
        self.registers.update(zip(_MAC_AT[chip], (int(mac[4:], 16), int(mac[:4], 16)), strict=True))
        self.is_forced = False  # Whether every reset leads here, until the power is cut.
        self.watchdog_runs = False
        self._watchdog_at = _WATCHDOG_AT.get(chip)
        self._last_write = (0, 0)
        self._packet: bytearray | None = None
        self._at = 0
        self._inflater = zlib.decompressobj()

    def start(self) -> None:
        """Begin afresh, as after a reset."""
        self._packet, self.watchdog_runs = None, False

    def feed(self, data: bytes) -> bytes:
        """Take SLIP from the host, and return the answers."""
        answers = b""
        for number, piece in enumerate(data.split(b"\xc0")):
            if number and self._packet and len(self._packet) >= 8:
                packet = self._packet.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
                answers += self._answer(packet[1], bytes(packet[8:]))
                self._packet = None
            elif number:
                self._packet = bytearray()
            if self._packet is not None:
                self._packet += piece
        return answers

    def _write_register(self, address: int, value: int, mask: int) -> None:
        if address == _FORCE_DOWNLOAD_AT and mask & 1:
            self.is_forced = bool(value & 1)
        # The watchdog leaves time for one more write, which locks its registers.
        self.watchdog_runs |= self._last_write == (self._watchdog_at, 1)
        self._last_write = address, value >> 31

    def _answer(self, command: int, body: bytes) -> bytes:
        words = struct.unpack_from(f"<{min(4, len(body) // 4)}I", body)
        value, data, status = 0, b"", b"\0\0"
        if command == _READ_REG:
            value = self.registers.get(words[0], 0)
        elif command == _WRITE_REG:
            self._write_register(*words[:3])
        elif command == _SECURITY and self._chip_id is None:
            status = b"\1\xff"
        elif command == _SECURITY:
            data = struct.pack("<12xII", self._chip_id, 0)
        elif command == _ERASE:
            self.flash[:] = b"\xff" * FLASH_BYTES
            self.erasures += 1
        elif command == _BEGIN:
            self._at, self._inflater = words[3], zlib.decompressobj()
        elif command == _DATA:
            block = self._inflater.decompress(body[16:])
            self.flash[self._at : self._at + len(block)] = block
            self._at += len(block)
        elif command == _MD5:
            data = hashlib.md5(self.flash[words[0] : words[0] + words[1]]).digest()
        packet = struct.pack("<BBHI", 1, command, len(data + status), value) + data + status
        packet = packet.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc")
        return (b"\xc0" + packet + b"\xc0") * (8 if command == _SYNC else 1)
