"""`dotswarm run`. Most tests use a model that returns its input, to see what a file became."""

import csv
import doctest
import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from environment import ROOT
from rig.tflite_files import ModelWriter, run_litert

DIGITS = ROOT / "examples/digits.tflite"
RNG = np.random.default_rng(0)
BATCH = RNG.integers(-128, 128, (3, 8, 8, 1), np.int8)
PIXELS = RNG.integers(0, 256, (4, 6, 3), np.uint8)
GREY = PIXELS[..., 0]


def write_echo(shape, scale=1 / 255, zero_point=-128):
    writer = ModelWriter()
    x, y = (writer.tensor([1, *shape], scale, zero_point) for _ in range(2))
    writer.operator("RESHAPE", [x, writer.integers([1, *shape])], y)
    Path("echo.tflite").write_bytes(writer.finish(x, y))


@pytest.fixture
def echo(cli):
    """Return the int8 batch that some arguments give a model of a shape, and the notes."""

    def run(shape, *arguments, **quantization):
        write_echo(shape, **quantization)
        status, out, notes = cli("run", "echo.tflite", *arguments, "--json")
        assert status == 0, notes
        return np.array(json.loads(out)["y"]), notes

    return run


@pytest.fixture
def refused(cli):
    """Return the message with which a model of a shape refuses some arguments."""

    def run(shape, *arguments, **quantization):
        write_echo(shape, **quantization)
        status, out, notes = cli("run", "echo.tflite", *arguments)
        assert (status, out) == (1, "")
        return notes

    return run


def test_each_format_of_output_has_literts_values(cli):
    np.save("x.npy", BATCH)
    y = run_litert(DIGITS.read_bytes(), BATCH)
    real = (y + 128.0) / 256
    header, *rows = csv.reader(io.StringIO(cli("run", DIGITS, "x.npy")[1]))
    assert header[:3] == ["input", "largest", "y0"]
    assert [row[:2] for row in rows] == [[f"x.npy[{n}]", str(y[n].argmax())] for n in range(3)]
    assert np.array_equal(np.array(rows)[:, 2:].astype(float), real)
    assert cli("run", DIGITS, "x.npy", "--int8")[1].endswith(",".join(map(str, y[-1])) + "\n")

    for arguments in (["real.npy"], ["y.npy", "--int8"], ["y.json"]):
        assert cli("run", DIGITS, "x.npy", "-o", *arguments)[:2] == (0, "")
    np.testing.assert_array_equal(np.load("y.npy"), y, strict=True)
    assert np.array_equal(np.load("real.npy"), real)
    written = json.loads(Path("y.json").read_text())
    assert (written["y"], written["real"]) == (y.tolist(), real.tolist())


def test_boards_give_the_same_outputs_with_one_dead(cli):
    np.save("x.npy", BATCH)
    _, out, notes = cli("run", DIGITS, "x.npy", "--json", "--fleet", "emulator://?boards=3&dead=1")
    assert json.loads(out)["y"] == run_litert(DIGITS.read_bytes(), BATCH).tolist()
    assert json.loads(out)["elapsed"] > 0
    assert "emulated boards" in notes


def test_without_inputs_the_layers_are_listed(cli):
    listing = json.loads(cli("run", DIGITS, "--json")[1])
    macs = [8 * 8 * 8 * 9, 6 * 6 * 16 * 9 * 8, 0, 0, 144 * 10, 0]
    assert [layer["macs"] for layer in listing["layers"]] == macs
    assert listing["input"] == {
        "shape": [8, 8, 1],
        "scale": np.float32(1 / 255),
        "zero_point": -128,
    }
    assert listing["total"]["ram"] >= 8 * 8 * 8 + 6 * 6 * 16
    assert listing["total"]["seconds"] == pytest.approx(
        sum(x["seconds"] for x in listing["layers"])
    )
    cli("run", DIGITS, "-o", "layers.csv")
    assert "1,convolution,6x6x16,1152,41472," in Path("layers.csv").read_text()


@pytest.mark.parametrize(
    ("shape", "count"),
    [((4, 3), 1), ((12,), 1), ((12, 1), 1), ((2, 4, 3), 2), ((2, 12), 2), ((8, 3), 2)],
)
def test_an_array_is_one_input_a_stack_rows_or_a_log(echo, shape, count):
    values = np.arange(12 * count, dtype=np.int8)
    np.save("x.npy", values.reshape(shape))
    assert np.array_equal(echo((4, 1, 3), "x.npy")[0], values.reshape(count, 4, 1, 3))


@pytest.mark.parametrize("shape", [(4, 1), (4,)])
def test_one_long_column_is_a_log_for_a_model_of_one_channel(echo, shape):
    np.savetxt("x.csv", np.arange(12))
    y, notes = echo(shape, "x.csv", "--numbers", "int8")
    assert np.array_equal(y, np.arange(12).reshape(3, *shape))
    assert "each 4 rows" in notes


@pytest.mark.parametrize(
    ("shape", "cause"), [((9, 3), "a multiple of 4 rows"), ((8, 4), "3 columns, with no time")]
)
def test_a_log_that_does_not_fit_is_told_why(refused, shape, cause):
    np.save("x.npy", np.zeros(shape))
    assert cause in refused((4, 3), "x.npy")


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4), (5, 3), (2, 13), (24,), (0, 4, 3)])
def test_an_array_of_another_shape_is_refused_even_if_its_size_fits(refused, shape):
    np.save("x.npy", np.zeros(shape))
    assert str(shape) in refused((4, 3), "x.npy")


def test_real_numbers_in_a_table_are_quantized_and_clipping_is_noted(echo):
    Path("x.csv").write_text("time;a;b\n12:00:01;0,5;-1,25\n12:00:02;2,0;40,5\n")
    y, notes = echo((2,), "x.csv", scale=0.25, zero_point=3)
    assert y.tolist() == [[5, -2], [11, 127]]
    assert "Clipped 1 of 4 values" in notes
    assert "the columns in the order a and b" in notes


def test_whole_numbers_beyond_the_range_need_their_meaning(echo, refused):
    Path("x.csv").write_text("0,51,102\n")
    assert "--numbers int8 if they are already quantized, --numbers pixels" in refused(
        (3,), "x.csv"
    )
    assert echo((3,), "x.csv", "--numbers", "int8")[0].tolist() == [[0, 51, 102]]
    assert echo((3,), "x.csv", "--numbers", "pixels")[0].tolist() == [[-128, -77, -26]]
    assert echo((3,), "x.csv", "--pixels", "0,2")[0].tolist() == [[-128, -26, 76]]
    assert echo((3,), "x.csv", "--numbers", "real")[0].tolist() == [[-128, 127, 127]]
    y, notes = echo((3,), "x.csv", scale=3, zero_point=0)
    assert y.tolist() == [[0, 17, 34]]
    assert "Took whole numbers as real values" in notes


@pytest.mark.parametrize("text", ["BMI,age\n0.2,1.0\n", "P1 P2\n0.2 1.0\n"])
def test_a_table_that_starts_like_an_image_is_a_table(echo, text):
    Path("x.csv").write_text(text)
    assert echo((2,), "x.csv")[0].tolist() == [[-77, 127]]


@pytest.mark.parametrize(
    ("scale", "zero_point", "words"),
    [(1 / 255, -128, "0 and white as 1,"), (1, -128, "0 and white as 255"), (1, 0, "-128 and")],
)
def test_pixels_are_scaled_as_the_inputs_range_suggests(echo, scale, zero_point, words):
    Image.fromarray(PIXELS).save("x.png")
    y, notes = echo((4, 6, 3), "x.png", scale=scale, zero_point=zero_point)
    assert np.array_equal(y[0] + 128, PIXELS)
    assert f"Took black as {words}" in notes


def test_a_range_that_fits_no_convention_needs_the_option(echo, refused):
    Image.fromarray(PIXELS).save("x.png")
    assert "runs from -2.56 to 2.54. Give" in refused((4, 6, 3), "x.png", scale=0.02, zero_point=0)
    y, _ = echo((4, 6, 3), "x.png", "--pixels", "-2,2", scale=0.02, zero_point=0)
    assert np.array_equal(y[0], np.rint((PIXELS / 255 * 4 - 2) / 0.02))


def save_turned(path):
    exif = Image.Exif()
    exif[0x112] = 6  # A viewer turns it clockwise.
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif)


SAME_PICTURE = {
    "bitmap.bmp": Image.fromarray(PIXELS).save,
    "plain.ppm": Image.fromarray(PIXELS).save,
    "palette.gif": Image.fromarray(PIXELS).quantize().save,
    "opaque.png": Image.fromarray(PIXELS).convert("RGBA").save,
    "cmyk.tif": Image.fromarray(PIXELS).convert("CMYK").save,
    "lossless.webp": lambda path: Image.fromarray(PIXELS).save(path, lossless=True),
    "misnamed.csv": lambda path: Image.fromarray(PIXELS).save(path, "PNG"),
    "turned.png": save_turned,
    "turned.tif": save_turned,
}


@pytest.mark.parametrize("name", SAME_PICTURE)
def test_a_picture_gives_the_same_input_however_it_is_saved(echo, name):
    SAME_PICTURE[name](name)
    assert np.array_equal(echo((4, 6, 3), name)[0][0] + 128, PIXELS)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_of_grey_are_scaled_and_not_clipped(echo, suffix):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(f"x.{suffix}")
    assert np.array_equal(echo((4, 6), f"x.{suffix}")[0][0] + 128, GREY)


def test_grey_and_colour_are_converted_for_the_model(echo):
    Image.fromarray(GREY).save("grey.png")
    Image.fromarray(PIXELS).save("colour.png")
    assert np.array_equal(echo((4, 6, 3), "grey.png")[0][0] + 128, np.dstack([GREY] * 3))
    y, notes = echo((4, 6, 1), "grey.png", "colour.png")
    assert np.abs(y[1, ..., 0] + 128 - PIXELS @ [0.299, 0.587, 0.114]).max() < 0.51
    assert "1 image made grey" in notes


def test_transparent_parts_are_laid_on_white_unless_the_model_takes_alpha(echo):
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 51], [9, 8, 7, 255]]], np.uint8)
    Image.fromarray(pixels).save("x.png")
    y, notes = echo((1, 3, 3), "x.png")
    assert (y[0, 0] + 128).tolist() == [[255] * 3, [204] * 3, [9, 8, 7]]
    assert "laid on white" in notes
    assert np.array_equal(echo((1, 3, 4), "x.png")[0][0] + 128, pixels)


def test_an_image_of_other_proportions_is_stretched_or_cropped(echo):
    wide = np.zeros((40, 240), np.uint8)
    wide[:, 80:160] = 255
    Image.fromarray(wide).save("x.png")
    y, notes = echo((4, 4), "x.png")
    assert (y[0, :, [0, 3]] < -100).all()
    assert (y[0, :, 1:3] > 0).all()
    assert "1 image stretched to 4x4" in notes
    assert (echo((4, 4), "x.png", "--crop")[0] == 127).all()


def test_bad_images_are_named(refused):
    Image.fromarray(PIXELS).save("x.png")
    png = Path("x.png").read_bytes()
    Path("cut.png").write_bytes(png[:60])
    header = b"IHDR" + struct.pack(">II", 13_000, 13_000) + png[24:29]
    Path("huge.png").write_bytes(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:])
    Path("phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    Image.fromarray(GREY.astype(np.float32)).save("floats.tif")
    assert "cut.png is a damaged image" in refused((4, 6, 3), "x.png", "cut.png")
    assert "over 150,000,000 pixels" in refused((4, 6, 3), "huge.png")
    assert "Save it as PNG or JPEG" in refused((4, 6, 3), "phone.heic")
    assert "32-bit pixels" in refused((4, 6, 3), "floats.tif")
    assert "the model takes the shape (72,)" in refused((72,), "x.png")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x.csv", "--pixels", "255"], "--pixels takes two"),
        (["x.csv", "--pixels", "0,nan"], "--pixels takes two"),
        (["x.csv", "--numbers", "float"], "--numbers takes"),
        (["x.csv", "--numbers", "int8"], "from 0.5 to 1.5"),
        (["x.csv", "-o", "x.csv"], "also an input"),
        (["x.csv", "-o", "echo.tflite"], "also an input"),
        (["x.csv", "--trace", "trace.json"], "--fleet"),
        (["-o", "y.npy"], "Give inputs"),
        (["absent.csv"], "Cannot read absent.csv"),
    ],
)
def test_bad_arguments_are_named(refused, arguments, words):
    Path("x.csv").write_text("0.5,1.5\n")
    assert words in refused((2,), *arguments)


def test_the_manuals_examples_show_what_they_print(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = Path("docs/networks.md")
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0
    shown = [line.strip() for line in page.read_text(encoding="utf-8").splitlines()]
    commands = [line.split()[2:] for line in shown if line.startswith("$ dotswarm run examples/")]
    assert commands
    for arguments in commands:
        status, out, _ = cli(*arguments)
        assert status == 0
        # The columns after these are the boards' costs, which change with their firmware.
        for line in out.splitlines():
            assert any(one.startswith(line[:48].rstrip()) for one in shown), line
