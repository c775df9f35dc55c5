"""Short events in overlapping windows are reported once."""

import pytest

from dotswarm import Prediction
from dotswarm._fusion.events import each_once
from dotswarm._sensing.sampling import Sampling


@pytest.mark.parametrize(
    ("events", "windows", "reported"),
    [
        ("a", ".aaa.a.a.", ".a.a.."),
        ("a", "aaaaaaa", "aaa"),
        ("ab", ".baa.", ".a."),
        ("ab", "a.b.b", "a..b"),
    ],
)
def test_an_event_is_reported_once_as_most_of_its_windows_say(events, windows, reported):
    odds = [{own: 0.8 if own == label else 0.1 for own in ".ab"} for label in windows]
    given = [Prediction(0, x, 0.8, odds[n], [], sample=5 * n) for n, x in enumerate(windows)]
    assert "".join(one.label for one in each_once(given, events, Sampling(1, 10, 0, 5))) == reported
