"""The scripts in examples/."""

import re
import runpy

import pytest

from environment import ROOT

SCRIPTS = sorted(ROOT.glob("examples/*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_each_example_prints_and_checks_its_answer(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in script.read_text(encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_index_lists_every_example():
    index = (ROOT / "examples/README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\]\((\w+\.py)\)", index)) == [script.name for script in SCRIPTS]
