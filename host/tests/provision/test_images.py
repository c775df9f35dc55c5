import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import dotswarm
from dotswarm._provision import chips, images
from rig.images import make_image

C3 = chips.Chip(chips.FAMILIES["ESP32-C3"], "ESP32_GENERIC_C3", "", False)
IMAGE = make_image("ESP32-C3")


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The path at which a local web server offers the C3's image."""
    monkeypatch.setenv("DOTSWARM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(images, "SOURCE", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path / "ESP32_GENERIC_C3-20260824-v1.29.0.bin"
        server.shutdown()


def test_an_image_is_downloaded_once_and_again_if_its_copy_rots(published):
    published.write_bytes(IMAGE)
    cached = images.fetch(C3)
    cached.write_bytes(IMAGE[:-1])
    assert images.fetch(C3).read_bytes() == IMAGE
    published.unlink()
    assert images.fetch(C3) == cached


@pytest.mark.parametrize("page", [None, b"<html>Log in to our Wi-Fi</html>", IMAGE[:40000]])
def test_a_bad_download_is_not_kept(published, tmp_path, page):
    if page:
        published.write_bytes(page)
    with pytest.raises(dotswarm.LinkError, match="pass it with --image"):
        images.fetch(C3)
    assert not list(tmp_path.glob("cache/*/*"))


@pytest.mark.parametrize("at", [34, 0x8005, 0x10030, len(IMAGE) - 1])
def test_a_flipped_bit_in_any_part_is_caught(tmp_path, at):
    damaged = bytearray(IMAGE)
    damaged[at] ^= 1
    (tmp_path / "x.bin").write_bytes(damaged)
    with pytest.raises(dotswarm.InputError, match="fails its own hashes"):
        images.check(tmp_path / "x.bin", C3.family)


def test_an_old_image_is_refused_before_anything_is_erased(tmp_path):
    (tmp_path / "x.bin").write_bytes(make_image("ESP32-C3", "1.26.1"))
    with pytest.raises(dotswarm.InputError, match=r"v1\.26, which is too old"):
        images.check(tmp_path / "x.bin", C3.family)


@pytest.mark.parametrize(
    ("name", "facts", "build"),
    [
        ("ESP32", "Features: Wi-Fi, BT, Dual Core + LP Core", "ESP32_GENERIC"),
        ("ESP32", "Features: Wi-Fi, Single Core + LP Core", "ESP32_GENERIC-UNICORE"),
        ("ESP32", "Chip type: ESP32-D2WD\nDetected flash size: 2MB", "ESP32_GENERIC-D2WD"),
        ("ESP32-S3", "Features: Embedded PSRAM 2MB (AP_3v3)", "ESP32_GENERIC_S3"),
        ("ESP32-S3", "Features: Embedded PSRAM 8MB (AP_3v3)", "ESP32_GENERIC_S3-SPIRAM_OCT"),
    ],
)
def test_the_build_suits_the_chip(name, facts, build):
    assert chips.recognise(f"Connected to {name} on COM3:\n{facts}", "COM3").build == build


def test_too_little_flash_is_refused():
    with pytest.raises(dotswarm.BoardError, match="4 MB or more"):
        chips.recognise("Connected to ESP32-C3 on COM3:\nDetected flash size: 2MB", "COM3")
