import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from environment import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_each_python_example_runs_and_checks_its_own_answer(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in examples(PAGES[name]):
        assert "assert " in example
        exec(example, {})


def accuracy_of_the_walk_through(marker, labels):
    (script,) = [block for block in examples(PAGES["fusion.md"], "sh") if marker in block]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-e", "-c", script], check=True, env={**os.environ, "PATH": path})
    right = [
        json.loads(line)["label"] == label
        for label in labels
        for line in Path(f"{label}.jsonl").read_text().splitlines()
    ]
    print(f"{sum(right)} of {len(right)} right")
    return sum(right) / len(right)


def test_the_manuals_commands_find_a_fault_that_shows_only_in_frequency(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples(PAGES["fusion.md"])[0], {})
    assert accuracy_of_the_walk_through("healthy.csv", ["healthy", "faulty"]) >= 0.9


def test_the_manuals_commands_tell_basic_motions_apart(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in (dataset("basic_motions", part) for part in ("TRAIN", "TEST")):
        Path(file.name).symlink_to(file.absolute())
    labels = ["Standing", "Walking", "Running", "Badminton"]
    assert accuracy_of_the_walk_through("BasicMotions", labels) >= 0.9


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_pages(name):
    targets = re.findall(r"\]\(([^)#]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
