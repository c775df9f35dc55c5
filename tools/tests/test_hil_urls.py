"""`pytest hil_tests --fleet URL` takes a URL that has its own boards, faults and roles."""

import subprocess
import sys

import pytest

from environment import ROOT


@pytest.mark.slow
def test_the_suite_passes_on_a_url_with_options_that_its_tests_also_set():
    url = "emulator://?boards=3&ram=20000,30000,65536&speeds=1,1,0.5&dead=2&"
    url += "roles=encoder,products"
    chosen = "record_train or dies_with_the_best or all_boards_dead or streams_from_flash"
    command = [sys.executable, "-m", "pytest", "-q", "hil_tests", "--fleet", url, "-k", chosen]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "6 passed, 1 skipped" in done.stdout
