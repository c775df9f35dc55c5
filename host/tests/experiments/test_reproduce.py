import cProfile
import csv
import gzip
import hashlib
import json
import pstats
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from matplotlib.image import imread

import dotswarm
from dotswarm._experiments.reproduce import (
    EXPERIMENTS,
    choose,
    compression_apps,
    data,
    fedocs_cifar,
    patches,
    rivals,
    unfinished,
)
from dotswarm._experiments.reproduce.experiment import Setting, column, distinct
from environment import ROOT

TEXT = b"%%MatrixMarket matrix coordinate real general\n2 2 1\n2 1 7\n"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """The path at which a local web server, the only one that tests reach, offers a matrix."""
    monkeypatch.delenv("DOTSWARM_DATA", raising=False)
    monkeypatch.setenv("DOTSWARM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tiny = data.Published("tiny", "site", "tiny.mtx.gz", hashlib.sha256(TEXT).hexdigest())
    monkeypatch.setitem(data.FILES, "tiny", tiny)
    (tmp_path / "site").mkdir()
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(data, "SOURCE", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path / "site" / tiny.name
        server.shutdown()


@pytest.fixture
def quick(cli, dataset):
    """Run an experiment on these published files, and return the rows of its table."""

    def parsed(text):
        try:
            return float(text)
        except ValueError:
            return text

    def run(name, *keys, options=()):
        folder = ["--data", dataset("published", *keys).folder] if keys else []
        status, out, notes = cli("reproduce", name, "--quick", "--json", *folder, *options)
        assert status == 0, notes
        report = json.loads(out)
        assert report["findings"]
        assert imread(report["plot"]).std() > 0.05
        with open(report["csv"]) as file:
            return [{k: parsed(v) for k, v in row.items()} for row in csv.DictReader(file)]

    return run


def write_cifar(folder, files, label_bytes, count):
    """Each of two classes has its own shade."""
    folder.mkdir(parents=True)
    for number, file in enumerate(files):
        labels = np.arange(count)[:, None] % 2
        pixels = np.random.default_rng(number).integers(50, size=(count, 3072)) + 200 * labels
        records = np.hstack([np.full((count, label_bytes - 1), 19), 7 * labels, pixels])
        records.astype(np.uint8).tofile(folder / file)


def test_partial_sums_cut_the_error_of_an_mds_code(quick):
    errors = partial(column, quick("edge-rates"), "error")
    # Steps of 6/255 on 100 sums of 9 terms: sqrt(900/12) × 6/255.
    assert errors(chance=0, blocks=10) == pytest.approx(0.2, rel=0.3)
    ours, least, zeros = (
        errors(chance=1, scheme=name)
        for name in (unfinished.OURS, unfinished.MDS, unfinished.WEAK_MDS)
    )
    assert len(ours) == 3
    assert (ours < least).all()
    assert (least < zeros).all()


def test_four_bits_fewer_give_seventeen_times_the_rounding_error(quick):
    errors = partial(column, quick("edge-bits"), "error", chance=0)
    assert errors(bits=7) / errors(bits=11) == pytest.approx([255 / 15] * 2, rel=0.2)


def test_the_seed_alone_decides_the_table():
    first, again, other = (
        unfinished.sweep(Setting(data.Data(None), True, seed), [unfinished.OURS], 10, 8, 2)
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_every_scheme_descends_towards_the_multitask_optimum(quick):
    gaps = partial(column, quick("edge-multitask", "mocha"), "suboptimality")
    assert len(gaps(round=1)) == 15
    assert (gaps(round=1) > gaps(round=2)).all()
    assert gaps().min() > 0


def test_sparse_codes_have_the_papers_loads_and_beat_a_dense_one(quick):
    rows = quick("linear-time", "bcspwr10", "bcsstk13")
    light, dense = (
        next(row for row in rows if row["link"] == "ideal" and row["code"].startswith(name))
        for name in ("diagonal", "polynomial")
    )
    # Of the polynomial code's 14 boards, those at the points 0 and ∞ hold one block each.
    assert (light["load"], dense["load"]) == (2 + 1, pytest.approx(12 + 2 / 12, abs=1e-3))
    assert light["seconds"] < dense["seconds"]


def test_an_injected_straggler_is_as_slow_on_sparse_rows_as_it_is_said_to_be():
    X = scipy.sparse.random_array((400, 400), density=0.05, random_state=0)
    with dotswarm.connect(rivals.fleet_url(3, 1, "ideal", 0)) as fleet:
        A = fleet.load(X, "uncoded")
        usual = A.compute(np.ones(400)).elapsed
        fleet.straggle(speed=rivals.draw_speeds(3, 1, np.random.default_rng(0)))
        assert A.compute(np.ones(400)).elapsed / usual == pytest.approx(5, rel=0.2)


def test_every_code_takes_numpys_steps_of_gradient_descent(quick, dataset):
    rows = quick("linear-descent", "agaricus")
    X, y = dataset("published", "agaricus").mushrooms()
    A, b = np.column_stack([X[::20, :30], np.ones(len(y[::20]))]), y[::20]
    x = np.zeros(A.shape[1])
    for step in (1, 2, 3):
        move = A.T @ (A @ x - b) / np.linalg.norm(A, 2) ** 2
        x -= move
        found = column(rows, "scaled_gradient", step=step)
        assert found == pytest.approx([np.linalg.norm(move)] * 11, rel=0.01)


def test_a_dense_code_slows_the_boards_on_sparse_rows(quick):
    seconds = partial(column, quick("linear-density"), "computing", panel="b", density=0.2)
    assert seconds(code="polynomial").mean() > 1.5 * seconds(code="uncoded").mean() > 0


def test_more_views_give_a_cleaner_digit_than_the_mean_one(quick):
    nll = {row["method"]: row["nll"] for row in quick("fedocs-digits", "mnist")}
    assert nll["mean of 4 raw views"] < nll["1 board"] < nll["mean training digit"]
    assert nll["4 boards, max pooling"] < nll["mean training digit"]


def test_patches_together_beat_the_best_alone(quick):
    percent = partial(column, quick("fedocs-patches", "mnist"), "percent")
    assert len(percent(boards=4)) == len(percent(boards=9)) == 5
    assert percent(method="FedOCS (max)").mean() > percent(method="best board").mean() > 20


@pytest.mark.parametrize("boards", [4, 9])
def test_patches_share_out_every_pixel_once(boards):
    views = patches.cut(np.arange(28 * 28).reshape(1, 28, 28), boards)
    assert len(views) == boards
    assert sorted(np.hstack(views)[0]) == list(range(28 * 28))
    assert views[0][0, -1] == {4: 13 * 28 + 13, 9: 9 * 28 + 9}[boards]


def test_the_users_cifar_files_are_classified(quick, tmp_path):
    write_cifar(tmp_path / "own" / "cifar-100-binary", ["train.bin", "test.bin"], 2, 6)
    rows = quick("fedocs-cifar", options=["--data", tmp_path / "own"])
    assert column(rows, "percent", data="CIFAR-100").tolist() == [100] * 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "Cannot read"), (b"", "whole"), (bytes(3000), "whole"), (b"\n" * 3073, "label 10")],
    ids=["missing", "empty", "cut", "label"],
)
def test_a_bad_cifar_batch_is_named(tmp_path, content, cause):
    folder = tmp_path / "cifar-10-batches-bin"
    write_cifar(folder, [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"], 1, 2)
    images = fedocs_cifar.prepare(data.Data(tmp_path))["CIFAR-10"]
    assert (images.train.shape, images.test_labels.tolist()) == ((10, 32, 32, 3), [0, 7])
    (folder / "data_batch_3.bin").unlink()
    if content is not None:
        (folder / "data_batch_3.bin").write_bytes(content)
    with pytest.raises(dotswarm.InputError, match=cause) as caught:
        fedocs_cifar.prepare(data.Data(tmp_path))
    assert "data_batch_3.bin" in str(caught.value)


def test_a_crc_takes_fewer_calls_than_compressing_or_correcting(quick, monkeypatch):
    def count_calls(step, number, repeat):
        with cProfile.Profile() as profile:
            step()
        return [pstats.Stats(profile).total_calls]

    # In place of the clock, so that a busy computer cannot change the outcome.
    monkeypatch.setattr("timeit.repeat", count_calls)
    rows = quick("compression-cost", "flash")
    calls = {step.split()[0]: column(rows, "seconds", step=step) for step in distinct(rows, "step")}
    assert calls.keys() == {"bit-zip", "Rice", "CRC-32", "Hamming"}
    assert calls.pop("CRC-32").max() < min(other.min() for other in calls.values())
    # Each word of eight bytes is encoded, and then corrected.
    assert (calls["Hamming"] > 2 * np.array(distinct(rows, "bitzip_bytes")) / 8).all()


def test_compressed_messages_cross_sooner_but_no_faster_than_the_line(quick):
    rows = quick("compression-apps")
    seconds = partial(column, rows, "seconds")
    assert (seconds(codec="bit-zip") < seconds(codec="raw")).all()
    assert seconds(ber=1e-4).sum() > seconds(ber=0).sum()
    assert (seconds() > column(rows, "bytes") * 10 / 115200).all()
    assert column(rows, "relative_error", codec="raw").tolist() == [0] * 6


def test_the_lu_that_sends_its_panels_is_scipys():
    found = compression_apps._factor(48, np.random.default_rng(0), np.copy)
    A = np.random.default_rng(0).random((48, 48)) + 48 * np.eye(48)
    assert found == pytest.approx(scipy.linalg.lu_factor(A)[0])


def test_a_papers_word_chooses_its_experiments_once():
    assert choose(["linear-descent", "linear"]) == [
        f"linear-{name}" for name in ("descent", "density", "time")
    ]
    assert choose([]) == list(EXPERIMENTS)


def test_the_manual_names_every_experiment():
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    assert [name for name in EXPERIMENTS if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["edge-rate"], "no experiment 'edge-rate'"),
        (["--data", "nowhere"], "nowhere is not a folder"),
        (["--data", "."], "small.mat is not in ."),
        ([], "did not come"),
        (["fedocs-cifar", "--data", "."], "CIFAR is not downloaded"),
        (["edge-bits", "-o", "file"], "file is not a folder"),
        (["edge-bits", "-o", "file/in"], "Cannot write in"),
        (["edge-bits", "-o", "taken"], "edge-bits.png"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, arguments, cause):
    Path("file").touch()
    Path("taken/edge-bits.png").mkdir(parents=True)
    status, out, notes = cli("reproduce", *arguments)
    assert (status, out, notes.count("\n")) == (1, "", 1)
    assert cause in notes
    assert not Path("reproduced").exists()


def test_cifar_is_left_out_unless_it_is_named(cli, monkeypatch):
    monkeypatch.setattr(
        "dotswarm._experiments.reproduce.EXPERIMENTS", {"fedocs-cifar": fedocs_cifar}
    )
    status, _, notes = cli("reproduce")
    assert status == 0
    assert notes.startswith("Leaving out fedocs-cifar")


def test_without_matplotlib_nothing_is_run(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    status, out, notes = cli("reproduce", "edge-rates")
    assert (status, out) == (1, "")
    assert "Plots need Matplotlib" in notes


def test_data_are_downloaded_once_and_again_if_the_copy_rots(site, tmp_path):
    site.write_bytes(gzip.compress(TEXT))
    assert data.Data(None).matrix("tiny").toarray().tolist() == [[0, 0], [7, 0]]
    (tmp_path / "cache" / "data" / "tiny" / site.name).write_bytes(site.read_bytes()[:-9])
    assert data.Data(None).read("tiny") == TEXT
    site.unlink()
    assert data.Data(None).read("tiny") == TEXT


def test_a_changed_download_is_not_kept(site, tmp_path):
    site.write_bytes(TEXT.replace(b"7", b"8"))
    with pytest.raises(dotswarm.LinkError, match="SHA-256"):
        data.Data(None).read("tiny")
    assert not list(tmp_path.glob("cache/data/tiny/*"))


@pytest.mark.parametrize("name", ["tiny/tiny.mtx.gz", "tiny.mtx"])
def test_a_users_copy_may_be_unpacked_and_saved_by_an_editor_but_not_changed(tmp_path, name):
    (tmp_path / "tiny").mkdir()
    (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n") + b"\r\n")
    assert data.Data(tmp_path).read("tiny") == TEXT
    (tmp_path / name).write_bytes(TEXT.replace(b"7", b"8"))
    with pytest.raises(dotswarm.InputError, match="SHA-256"):
        data.Data(tmp_path).read("tiny")
