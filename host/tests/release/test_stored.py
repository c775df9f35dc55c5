"""What the release stored still opens, gives the same answers, and is found in the same folders."""

import json
import shutil

import pytest

from . import outputs, stored
from .facts import DATA, recorded

ANSWERS = recorded("answers")


def assert_same(today, release, name):
    """Compare JSON values. Keys may be added, and floats may differ as processors round them."""
    if isinstance(release, dict):
        for key, value in release.items():
            assert_same(today[key], value, f"{name} {key}")
    elif isinstance(release, list):
        for now, then in zip(today, release, strict=True):
            assert_same(now, then, name)
    elif isinstance(release, float):
        assert today == pytest.approx(release, rel=1e-4, abs=2e-4), name
    else:
        assert today == release, name


# A pickle names the release's modules.
@pytest.mark.filterwarnings("ignore:dotswarm.* has moved:DeprecationWarning")
@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_of_the_release_gives_the_same_answers(name, tmp_path):
    assert_same(stored.answers(DATA / "stored" / name, tmp_path), ANSWERS[name], name)


def test_recordings_of_the_release_can_be_added_to(cli, tmp_path):
    outputs.write_inputs(tmp_path)
    shutil.copy(DATA / "stored" / "recordings.jsonl", tmp_path)
    fleet = "emulator://?boards=2&replay=slow.csv"
    assert cli("record", "--label", "new", "--seconds", 1, "--fleet", fleet)[0] == 0
    assert json.loads(cli("train", "--steps", 1, "--json")[1])["labels"] == ["fast", "new", "slow"]


@pytest.mark.parametrize(("system", "paths"), recorded("folders").items())
def test_keys_and_downloads_stay_in_their_folders(system, paths, tmp_path):
    assert stored.folders_on(system, tmp_path) == paths
