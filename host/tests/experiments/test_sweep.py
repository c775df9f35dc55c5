"""`dotswarm.sweep`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dotswarm
from dotswarm._experiments.bench import race
from dotswarm._experiments.bench.entrants import Record
from dotswarm._experiments.bench.rows import rows_of
from dotswarm._experiments.bench.sweep import label_fleets

X = np.random.default_rng(0).integers(-128, 128, (48, 8))
IDEAL = "emulator://?link=ideal"


@pytest.mark.slow
def test_the_mean_times_are_those_of_the_theory_of_order_statistics(tmp_path):
    codes = ["uncoded", dotswarm.codes.Mds(stragglers=2)]
    fleets = [f"{IDEAL}&delay=exp:0.01&boards={count}" for count in (3, 6)]
    files = {"output": tmp_path / "rows.csv", "plot": tmp_path / "figure.pdf"}
    table = pd.DataFrame(dotswarm.sweep(X, codes, fleets, repeat=100, **files))
    assert table["code"].tolist() == ["uncoded", "mds:stragglers=2"] * 2
    # The k-th fastest of n boards takes the mean times the sum of 1/i, from n - k + 1 to n.
    theory = [0.01 * sum(1 / i for i in range(s + 1, n + 1)) for n in (3, 6) for s in (0, 2)]
    margins = table["mean_high_s"] - table["mean_s"]
    assert (abs(table["mean_s"] - theory) < 1.5 * margins).all()
    assert (table[["encode_s", "decode_s"]] > 0).all(axis=None)
    pd.testing.assert_frame_equal(pd.read_csv(files["output"]), table)
    assert files["plot"].read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("draws", [{"delay": "pareto:0.01:2"}, {"straggle": True}])
def test_twin_codes_meet_the_same_stragglers(draws):
    twins = {"one": "mds:stragglers=2", "other": "mds:blocks=6"}
    one, other = dotswarm.sweep(X, twins, IDEAL, 10, **draws)
    assert (other["ratio_low"], other["ratio_high"]) == pytest.approx((1, 1))
    assert one["mean_high_s"] > 1.02 * one["mean_s"]


def test_the_seed_decides_every_virtual_figure():
    def median(seed):
        return dotswarm.sweep(X, "auto", "emulator://?loss=0.1", 5, seed)[0]["median_s"]

    assert median(1) == median(1) != median(2)


def test_the_intervals_cover_the_truth_about_95_times_in_100():
    rng, law = np.random.default_rng(0), stats.gamma(4)
    truths = {"median": law.median(), "p99": law.ppf(0.99), "mean": 4}
    covered = []
    for _ in range(200):
        first = law.rvs(400, random_state=rng)
        times = first, first + rng.exponential(2, 400)
        records = [Record("", 1, 1, 1, 0, False, 0, own.tolist()) for own in times]
        one, other = rows_of({"": records})
        covered.append(
            [
                one[f"{name}_low_s"] <= truth <= one[f"{name}_high_s"]
                for name, truth in truths.items()
            ]
            + [other["ratio_low"] <= 1.5 <= other["ratio_high"]]
        )
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.955, atol=0.04)


def test_a_login_is_not_part_of_a_fleets_label():
    assert list(label_fleets(["mqtt://ann:s3@cret@localhost/lab"])) == ["mqtt://localhost/lab"]
    assert list(label_fleets(url := "emulator://?delay=wifi@home.csv")) == [url]


def test_ctrl_c_returns_the_fleets_and_rounds_so_far(monkeypatch):
    run, calls = race._run, iter(range(99))

    def interrupted(*arguments):
        if next(calls) == 5:
            raise KeyboardInterrupt
        run(*arguments)

    monkeypatch.setattr(race, "_run", interrupted)
    with pytest.warns(dotswarm.UnfinishedWarning):
        rows = dotswarm.sweep(X, ["auto"], [f"{IDEAL}&boards={n}" for n in (2, 3, 4)], 3)
    assert [(row["boards"], row["rounds"]) for row in rows] == [(2, 3), (3, 2)]


def test_the_round_that_ctrl_c_cuts_short_counts_in_no_column(monkeypatch):
    arguments = X, ["auto", "uncoded"], ["emulator://?boards=3&loss=0.3"]
    whole = dotswarm.sweep(*arguments, 2)
    run, calls = race._run, iter(range(99))

    def interrupted(*arguments):
        run(*arguments)
        if next(calls) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(race, "_run", interrupted)
    with pytest.warns(dotswarm.UnfinishedWarning):
        cut = dotswarm.sweep(*arguments, 3)
    assert [row["air_bytes"] for row in cut] == [row["air_bytes"] for row in whole]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"codes": []}, "codes is empty"),
        ({"codes": ["mds", dotswarm.codes.Mds]}, "one label"),
        ({"codes": {"mine": "raptor"}}, "no code 'raptor'"),
        ({"fleets": [7]}, "takes URLs"),
        ({"repeat": 0}, "repeat"),
        ({"repeat": 10**9}, "is the most"),
        ({"storage": 0.5}, "storage"),
        ({"n_jobs": 0}, "jobs"),
        ({"plot": "figure.gif"}, "End its name"),
    ],
)
def test_a_mistake_is_refused_before_any_work(options, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        dotswarm.sweep(X, **options)
