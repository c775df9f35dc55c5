"""The build of MicroPython that rv32:// boards run: where it is kept, and what is in it."""

import hashlib
import platform
from pathlib import Path

from dotswarm._common.errors import LinkError
from dotswarm._settings.folders import cache_folder

PORT = Path(__file__).with_name("port")


def image_folder() -> Path:
    """Return the folder for the image of the port's current sources, whether or not it is built."""
    digest = hashlib.sha256()
    for path in sorted(PORT.iterdir()):
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return cache_folder() / f"rv32-{platform.machine()}-{digest.hexdigest()[:16]}"


class Image:
    """The build's code, data, symbols and host libraries, as `tools/build_rv32.py` left them."""

    def __init__(self) -> None:
        folder = image_folder()
        if not folder.exists():
            raise LinkError(
                "rv32:// needs its build of MicroPython; "
                "run `python tools/build_rv32.py` in a checkout of this version of dotswarm."
            )
        self.code = (folder / "code.bin").read_bytes()
        self.data = (folder / "data.bin").read_bytes()
        self.counter_library = folder / "counter.so"
        self.littlefs_library = folder / "volume.so"
        rows = map(str.split, (folder / "symbols.txt").read_text(encoding="ascii").splitlines())
        self.symbols = [(int(address, 16), name) for address, _, name in rows]  # By address.
        self.addresses = {name: address for address, name in self.symbols}
