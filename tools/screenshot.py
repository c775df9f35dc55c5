"""Makes docs/service.png, a picture of `dotswarm serve` on the simulated machine.

It needs Debian's chromium, and takes a minute: `.venv/bin/python tools/screenshot.py`.
"""

import io
import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from environment import ROOT
from rig.service import ServiceProcess

_WIDTH, _SCALE, _MARGIN = 1180, 1.5, 13
# The minute that the history shows: seconds of a condition, and whether the pipe's board has power.
_STORY = (
    (14, "healthy", True),
    (8, "unbalanced", True),
    (7, "healthy", True),
    (9, "cavitation", True),
    (9, "healthy", True),
    (6, "worn bearing", True),
    (8, "worn bearing", False),
)


def _photograph(url: str) -> bytes:
    """Return the page, down to its boards."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": _WIDTH, "height": _WIDTH}, device_scale_factor=_SCALE
        )
        page.goto(url, wait_until="load")
        page.locator(".lane").first.wait_for()
        page.wait_for_timeout(1500)  # An open page gets fresh features.
        boards = page.locator("#boards").bounding_box()
        assert boards
        height = boards["y"] + boards["height"] + _MARGIN
        return page.screenshot(clip={"x": 0, "y": 0, "width": _WIDTH, "height": height})


def main() -> None:
    """Play the story, and save the picture with a palette, which makes its file small."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ServiceProcess(Path(folder), "--simulated")) as service,
    ):
        for seconds, condition, is_on in _STORY:
            service.request("/api/machine/condition", {"condition": condition})
            service.request("/api/machine/power", {"board": "pipe", "on": is_on})
            time.sleep(seconds)
        picture = Image.open(io.BytesIO(_photograph(service.url))).convert("RGB")
    picture.quantize(256, kmeans=1).save(ROOT / "docs/service.png", optimize=True)


if __name__ == "__main__":
    main()
