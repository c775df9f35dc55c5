"""Stragglers' added delays, against SciPy's distributions."""

from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dotswarm
from dotswarm._files.delays import read_delays
from dotswarm_protocol import faults

X, W = np.arange(12).reshape(3, 4), np.arange(4)
LAWS = {
    "exp:0.005": stats.expon(scale=0.005),
    "exp:0.01:0.002": stats.expon(0.002, 0.01),
    "pareto:0.001:1.5": stats.pareto(1.5, scale=0.001),
}


def times(url, count, **straggle):
    with dotswarm.connect(f"emulator://?link=ideal&{url}") as fleet:
        A = fleet.load(X, "uncoded")
        if straggle:
            fleet.straggle(**straggle)
        return np.array([A.compute(W).elapsed for _ in range(count)])


@pytest.mark.parametrize("law", LAWS)
def test_a_table_keeps_a_laws_shape_far_into_its_tail(law):
    table, drawn = read_delays(law), np.arange(faults.ONE)
    found = np.array([faults.delay_for(table, one) for one in drawn.tolist()]) / 1e6
    np.testing.assert_allclose(found, LAWS[law].isf((drawn + 1) / faults.ONE), 0.015, 3e-5)


@pytest.mark.parametrize("law", ["exp:0.01:0.002", "pareto:0.001:1.5"])
def test_a_boards_delays_follow_the_law_from_the_url_and_from_straggle(law):
    for found in (times(f"boards=1&delay={law}", 300), times("boards=1", 300, delay=law)):
        assert stats.kstest(found, LAWS[law].cdf).pvalue > 0.01


def test_boards_draw_independently_so_uncoded_waits_for_the_slowest():
    law, found = LAWS["exp:0.005"], times("boards=3&delay=exp:0.005", 300)
    assert stats.kstest(found, lambda time: law.cdf(time) ** 3).pvalue > 0.01


def test_only_a_job_in_which_a_board_straggles_is_delayed():
    found = times("boards=1", 200, delay="exp:0:0.01", chance=0.25)
    assert set(found.round(4)) == {0, 0.01}
    assert np.mean(found > 0.005) == pytest.approx(0.25, abs=0.08)


def test_the_fleets_seed_decides_the_delays():
    first, again, other = (times(f"boards=1&delay=exp:1e-3&seed={n}", 5) for n in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "0.01\n0.02\n0.03\n",
        "Ping (ms)\n10\n20\n30\n",
        "board,round_trip_s,rssi\n0,0.01,-60\n0,,-60\n1,0.02,-70\n1,0.03,-70\n",
    ],
)
def test_measured_times_are_drawn_from_a_file(tmp_path, text):
    (path := tmp_path / "trips.csv").write_text(text)
    found = times(f"boards=1&delay={quote(str(path))}", 100)
    assert stats.kstest(found, stats.uniform(0.01, 0.02).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "law", ["exp", "exp:-1", "exp:nan", "exp:1:2:3", "pareto:1", "pareto:1:0", "normal:1", 0.005]
)
def test_a_bad_law_is_refused_with_the_right_forms(law):
    with pytest.raises(dotswarm.InputError, match="pareto:SCALE:SHAPE"):
        times("boards=1", 1, delay=law)


@pytest.mark.parametrize(
    ("text", "cause"), [("a,b\n1,2\n", "2 columns"), ("250\n300\n", "read as seconds")]
)
def test_an_unclear_file_is_refused(tmp_path, text, cause):
    (path := tmp_path / "trips.csv").write_text(text)
    with pytest.raises(dotswarm.InputError, match=cause):
        read_delays(path)


@pytest.mark.parametrize("link", ["ideal", "wifi", "espnow", "uart"])
def test_latency_is_paid_once_each_way(link):
    def elapsed(latency):
        with dotswarm.connect(f"emulator://?boards=1&link={link}&latency={latency}") as fleet:
            return fleet.load(X).compute(W).elapsed

    assert elapsed(0.3) - elapsed(0.1) == pytest.approx(0.4, abs=0.003)


def test_bandwidth_gives_the_bytes_their_time():
    with dotswarm.connect("emulator://?boards=1&link=ideal&bandwidth=2e5") as fleet:
        result = fleet.load(X).compute(W)
    assert result.elapsed == pytest.approx(8 * result.air_bytes / 2e5, rel=0.01)
    with pytest.raises(dotswarm.InputError, match="takes baud="):
        dotswarm.connect("emulator://?link=uart&bandwidth=2e5")


@pytest.mark.parametrize(
    "text",
    [
        "delay_us\n12000\n",
        "latency\n12 ms\n",
        "time=12 ms\ntime=12 ms\n",
        "latencyMs\n12\n",
        "RTTMs\n12\n",
        "delay (mS)\n12\n",
        "rtt_min\n0.012\n",
        "RTT_MSEC\n12\n",
        "nanoseconds\n12000000\n",
        "items\n0.012\n",
    ],
)
def test_measured_times_are_read_in_the_unit_that_the_file_gives(tmp_path, text):
    (path := tmp_path / "trips.csv").write_text(text)
    assert set(read_delays(path)) == {12_000}


def test_a_law_that_would_mostly_be_cut_is_refused():
    with pytest.raises(dotswarm.InputError, match="in seconds"):
        read_delays("exp:500")


@pytest.mark.parametrize("index", [["b1", "b0"], [1, 0]])
def test_a_series_of_speeds_is_matched_to_the_boards(index):
    def elapsed(speed):
        with dotswarm.connect("emulator://?boards=2&link=ideal&speeds=1,0.1") as fleet:
            A = fleet.load(np.arange(400 * 64).reshape(400, 64) % 99, "uncoded")
            fleet.straggle(speed=speed)
            return A.compute(np.ones(64, int)).elapsed

    assert elapsed(pd.Series([0.2, 1], index)) == elapsed([1, 0.2]) != elapsed([0.2, 1])
