"""The chips that dotswarm can flash, and which MicroPython image suits each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import listed


@dataclass(frozen=True)
class Family:
    """A family of ESP32 chips, and how its MicroPython images are named and laid out."""

    name: str  # As esptool prints it.
    image_id: int  # In the header of an image.
    offset: int  # The flash address of the bootloader, with which an image starts.
    board: str  # MicroPython's name for its generic build.
    adc_pins: range  # Those of ADC block 1, by ports/esp32/machine_adc.c.
    shared_adc_pins: Sequence[int] = ()  # Those of block 2, which the radio takes while it is on.


_ESP32_BLOCK_2 = 0, 2, 4, 12, 13, 14, 15, 25, 26, 27

FAMILIES = {
    family.name: family
    for family in (
        Family("ESP32", 0, 0x1000, "ESP32_GENERIC", range(32, 40), _ESP32_BLOCK_2),
        Family("ESP32-S3", 9, 0, "ESP32_GENERIC_S3", range(1, 11), range(11, 21)),
        # ESP-IDF refuses a C3's block 2, which is GPIO 5, because of an erratum.
        Family("ESP32-C3", 5, 0, "ESP32_GENERIC_C3", range(5)),
        Family("ESP32-C6", 13, 0, "ESP32_GENERIC_C6", range(7)),
    )
}

# The first pattern that matches esptool's report gives the variant of the build.
_VARIANTS = {
    "ESP32": (("Single Core", "UNICORE"), ("D2WD", "D2WD"), ("Embedded PSRAM", "SPIRAM")),
    # An S3's own PSRAM is octal from 8 MB. The plain build finds the quad kind by itself.
    "ESP32-S3": (("Embedded PSRAM (8|16)MB", "SPIRAM_OCT"),),
}


@dataclass(frozen=True)
class Chip:
    """An identified chip: its family, and the name of the MicroPython build that suits it."""

    family: Family
    build: str
    mac: str  # In hexadecimal, as `machine.unique_id` gives it.
    on_own_usb: bool  # Whether its bootloader answers on USB-Serial/JTAG, and not through a bridge.


def family_of(chip: str) -> Family | None:
    """Return the family of a chip as MicroPython names it, such as ESP32C3 or ESP32-PICO-D4."""
    found = re.match(r"ESP32-?([CHPS]\d+)?", chip)
    return FAMILIES.get(f"ESP32-{found[1]}" if found[1] else "ESP32") if found else None


def recognise(report: str, port: str) -> Chip:
    """Identify a chip from what `esptool flash-id` printed, or raise BoardError if it is unfit."""
    found = re.search(r"Connected to (\S+) on", report)
    if found is None or found[1] not in FAMILIES:
        raise BoardError(
            f"The chip on {port} is {found[1] if found else 'unknown'}, and dotswarm can flash "
            f"{listed(FAMILIES)}; install MicroPython 1.29 on it yourself, then run flash again."
        )
    family = FAMILIES[found[1]]
    facts = " ".join(re.findall(r"^(?:Chip type|Features):.*", report, re.MULTILINE))
    patterns = _VARIANTS.get(family.name, ())
    variant = next((name for pattern, name in patterns if re.search(pattern, facts)), None)
    if variant != "D2WD" and re.search(r"flash size: ([12]MB|\d+KB)", report):
        raise BoardError(f"The board on {port} has too little flash; use one with 4 MB or more.")
    # A C6 also prints an address of eight bytes.
    mac = re.search(r"^(?:BASE )?MAC: +((?:\w\w:){5}\w\w)\s*$", report, re.MULTILINE)
    return Chip(
        family,
        f"{family.board}-{variant}" if variant else family.board,
        mac[1].replace(":", "") if mac else "",
        "USB-Serial/JTAG" in report,
    )
