import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import command_reference
import dotswarm
from environment import ROOT

PAGES = {page.name: page for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]}
# These need boards or a network, or are what runs this test. Others have tests of their own below.
NOT_RUN = r"dotswarm flash|serial://|pip install|tools/check\.py"
WALK_THROUGHS = r"replay=(healthy|BasicMotions)|import healthy\.csv|replay later\.csv"


def examples(page, language="python|sh"):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_in_shell(script):
    if os.name != "posix":
        pytest.skip("the manual's commands are for a POSIX shell")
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


@pytest.mark.slow
def test_the_readmes_first_command_runs():
    command = examples(PAGES["README.md"], "sh")[0].splitlines()[0]
    assert "equal to NumPy's answer" in subprocess.check_output(
        command.replace("python", sys.executable, 1), shell=True, cwd=ROOT, text=True
    )


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The text of each entry in the built API reference, by its full name."""
    site = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-qd", site], check=True, cwd=ROOT)
    html = (site / "docs/api.html").read_text(encoding="utf-8")
    _, *pieces = re.split(r'<h\d[^>]* id="(dotswarm\.[\w.]+)"', html)
    return dict(zip(pieces[::2], pieces[1::2], strict=True))


@pytest.mark.slow
def test_each_export_has_its_own_entry_in_the_built_reference(reference):
    names = [f"dotswarm.{name}" for name in dotswarm.__all__ if name not in ("codes", "mpi")]
    names.append("dotswarm.mpi.CompressedComm")
    names += [f"dotswarm.codes.{name}" for name in dotswarm.codes.__all__]
    assert [name for name in names if name not in reference] == []
    assert {"dotswarm.Fleet.load", "dotswarm.Ridge.fit"} <= reference.keys()
    assert not {"dotswarm.Fleet.turn", "dotswarm.Fleet.place"} & reference.keys()


def test_each_command_and_flag_has_its_own_entry_in_the_manual():
    page = PAGES["commands.md"].read_text(encoding="utf-8")
    assert page.endswith(command_reference.section()), "run: python tools/command_reference.py"
    entries = dict(re.findall(r"(?s)### dotswarm (\w+)\n(.*?)(?=\n#|\Z)", page))
    shared = re.findall(r"(?m)^(\| (`--[\w-]+`).*)", page.partition("### Shared options")[2])
    for name, command in command_reference.commands().items():
        own, _, others = entries[name].partition("[Shared options]")
        lines = [line for line, flag in shared if flag in others]
        rows = re.findall(r"(?m)^\| (`.*?) \| \S.* \|$", "\n".join([own, *lines]))
        described = set(re.findall(r"`(-[\w-]+)", " ".join(rows)))
        shown = [one for one in command.params if not one.hidden]
        flags = {flag for one in shown for flag in (*one.opts, *one.secondary_opts)}
        assert described == {flag for flag in flags if flag.startswith("-")}, name


@pytest.mark.slow
def test_the_first_alarm_rises_as_its_tutorial_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = PAGES["first-alarm.md"]
    exec(examples(page, "python")[0], {})
    run_in_shell("".join(examples(page, "sh")))
    lines = [json.loads(line) for line in Path("later.jsonl").read_text().splitlines()]
    assert [line["label"] for line in lines] == 42 * ["healthy"] + 18 * ["anomaly"]
    shown = json.loads(examples(page, "json")[0])
    assert lines[42] == {**shown, "score": pytest.approx(shown["score"], rel=0.01)}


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


@pytest.mark.slow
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
