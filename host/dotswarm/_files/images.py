"""Reads an image as a viewer shows it, at the size and with the channels that the caller needs."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dotswarm._common.errors import Error, InputError
from dotswarm._common.memory import check_memory

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 150_000_000
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # Pillow's name for each number of channels.

_FORMATS = "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"
# Pillow's own tests are looser: they take a table whose first column is "BMI" for a bitmap.
_STARTS = re.compile(
    rb"BM.{4}\0{4}|GIF8[79]a|\xff\xd8\xff|\x89PNG|P[1-6]\s+[#\d]|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP"
    rb"|\0.{3}ftyp",  # The last is HEIC or AVIF, which get an image's error and not a table's.
    re.DOTALL,
)
_BYTES_A_PIXEL = 16  # At most, while it is turned and converted.


def is_image(path: Path) -> bool:
    """Say whether a file starts as an image does. A pipe is left unread, and is none."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(_STARTS.match(file.read(16)))
    except OSError:  # Whichever reader comes next says why.
        return False


def read_image(
    path: Path, shape: tuple[int, int, int], crop: bool
) -> tuple[NDArray[np.uint8], list[str]]:
    """Return an image's pixels as (height, width, channels), and a phrase for each change made.

    An image of other proportions is stretched or, with `crop`, cut to its middle.
    """
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise Error(
            'Images need Pillow. Run `pip install ".[networks]"` in the checkout.'
        ) from None
    height, width, channels = shape
    image, changes = _decode(path)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image), path))
    if image.has_transparency_data and channels != 4:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            changes.append("laid on white")
    if channels == 1 and Image.getmodebase(image.mode) != "L":
        changes.append("made grey")
    image = image.convert("RGBA" if channels == 4 else "RGB").convert(MODES[channels])
    if image.size != (width, height):
        is_alike = image.width * height == image.height * width
        verb = "resized" if is_alike else "cropped and resized" if crop else "stretched"
        changes.append(f"{verb} to {width}x{height}")
        resize = ImageOps.fit if crop else Image.Image.resize
        image = resize(image, (width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(shape), changes


def _decode(path: Path) -> tuple["Image", list[str]]:
    """Return a file's first image, upright, and a phrase for each change made."""
    from PIL import ExifTags, Image, ImageOps

    too_large = InputError(f"{path} has over {MAX_PIXELS:,} pixels. Save it smaller.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if (pixels := image.width * image.height) > MAX_PIXELS:
                raise too_large
            check_memory(_BYTES_A_PIXEL * pixels, f"Reading {path}", "save it smaller")
            changes = []
            if getattr(image, "is_animated", False):
                changes.append("cut to the first frame")
            if image.getexif().get(ExifTags.Base.Orientation) in range(2, 9):
                changes.append("turned upright")
            return ImageOps.exif_transpose(image), changes
    except Image.DecompressionBombError:
        raise too_large from None
    except (InputError, MemoryError):
        raise
    except Exception:  # Pillow's decoders raise many kinds.
        raise InputError(
            f"{path} is a damaged image, or one of another format, such as HEIC. "
            "Save it as PNG or JPEG."
        ) from None


def _eight_bits(grey: NDArray[np.generic], path: Path) -> NDArray[np.uint8]:
    """Round 16-bit grey, which Pillow's own conversion would clip."""
    if grey.dtype.kind == "f" or not 0 <= int(grey.min()) <= int(grey.max()) < 2**16:
        raise InputError(
            f"{path} has 32-bit pixels, whose white is unknown. Save it with 8 or 16, or as .npy."
        )
    return ((grey.astype(np.uint32) + 128) // 257).astype(np.uint8)
