import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dotswarm
from dotswarm._cli import app
from environment import ROOT

PAGES = {page.name: page for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]}
# These need boards or a network, or are what runs this test. Others have tests of their own below.
NOT_RUN = r"dotswarm flash|serial://|pip install|tools/check\.py"
WALK_THROUGHS = r"replay=(healthy|BasicMotions)"


def examples(page, language="python|sh"):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_in_shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-e", "-c", script], check=True, env={**os.environ, "PATH": path})


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_each_example_that_needs_no_hardware_runs(name, micropython, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in examples(PAGES[name]):
        if example in examples(PAGES[name], "python"):
            assert "assert " in example, "an example checks its own answer"
            if saved := re.match(r"# (\w+\.py)\n", example):
                Path(saved[1]).write_text(example)
            exec(example, {"__name__": "__main__"})
        elif not re.search(f"{NOT_RUN}|{WALK_THROUGHS}", example):
            run_in_shell(example)


def test_the_readmes_first_command_runs():
    command = examples(PAGES["README.md"], "sh")[0].splitlines()[0]
    assert "equal to NumPy's answer" in subprocess.check_output(
        command.replace("python", sys.executable, 1), shell=True, cwd=ROOT, text=True
    )


def test_every_public_name_and_command_is_in_the_manual():
    api, commands = (PAGES[name].read_text(encoding="utf-8") for name in ("api.md", "commands.md"))
    assert [name for name in dotswarm.__all__ if not re.search(rf"[`.]{name}`", api)] == []
    names = [command.name for command in app.registered_commands]
    assert [name for name in names if not re.search(rf"`(dotswarm )?{name}\b", commands)] == []


def accuracy_of_the_walk_through(marker, labels):
    (script,) = [block for block in examples(PAGES["fusion.md"], "sh") if marker in block]
    run_in_shell(script)
    right = [
        json.loads(line)["label"] == label
        for label in labels
        for line in Path(f"{label}.jsonl").read_text().splitlines()
    ]
    print(f"{sum(right)} of {len(right)} right")
    return sum(right) / len(right)


def test_the_manuals_commands_find_a_fault_that_shows_only_in_frequency(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples(PAGES["fusion.md"], "python")[0], {})
    assert accuracy_of_the_walk_through("healthy.csv", ["healthy", "faulty"]) >= 0.9


def test_the_manuals_commands_tell_basic_motions_apart(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in (dataset("basic_motions", part) for part in ("TRAIN", "TEST")):
        Path(file.name).symlink_to(file.absolute())
    labels = ["Standing", "Walking", "Running", "Badminton"]
    assert accuracy_of_the_walk_through("BasicMotions", labels) >= 0.9


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_pages(name):
    text = re.sub(r"```.*?```", "", PAGES[name].read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        page = PAGES[name].parent / (target or name)
        assert page.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]
