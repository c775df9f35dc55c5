"""The table of commands, and what the command line does before it loads one."""

import inspect
import subprocess
import sys
from importlib import import_module

import pytest

import dotswarm
from dotswarm._cli import COMMANDS


def modules_loaded_by(*arguments):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from dotswarm._cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert done.returncode == 0
    return set(done.stderr.decode().split())


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_the_version_and_the_help_import_neither_numpy_nor_a_command(option):
    loaded = modules_loaded_by(option)
    assert "dotswarm._cli" in loaded
    assert [name for name in loaded if name.startswith(("numpy", "dotswarm._cli."))] == []


@pytest.mark.parametrize("command", [[], ["pagerank"], ["record"]])
def test_scikit_learn_is_imported_only_for_its_models(command):
    assert "sklearn" not in modules_loaded_by(*command, "--help")


def test_a_command_imports_no_other():
    loaded = modules_loaded_by("boards", "--help")
    assert [name for name in COMMANDS if f"dotswarm._cli.{name}" in loaded] == ["boards"]


@pytest.mark.parametrize("arguments", [["--version"], ["--version", "boards"]])
def test_the_version_is_printed(cli, arguments):
    assert cli(*arguments) == (0, f"dotswarm {dotswarm.__version__}\n", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_lists_each_command_with_the_first_line_of_its_own_help(cli, name):
    summary = inspect.getdoc(import_module(f"dotswarm._cli.{name}").command).splitlines()[0]
    listing, own = (cli(*command, "--help")[1].replace("│", "").split() for command in ([], [name]))
    assert f"{name} {summary}" in " ".join(listing)
    assert f"Usage: dotswarm {name} [OPTIONS]" in " ".join(own)
    assert summary in " ".join(own)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matvex"], "Did you mean 'matvec'"),
        (["options"], "No such command"),  # A module of the package, but not in the table.
        (["boards", "--flete", "x"], "--fleet"),
        (["matvec"], "Missing argument"),
        ([], "Commands"),
    ],
)
def test_a_wrong_command_line_ends_with_status_2_and_a_hint(cli, arguments, message):
    status, output, notes = cli(*arguments)
    assert status == 2
    assert message in output + notes


def test_a_bug_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("dotswarm._cli.boards.show_table", lambda rows: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cli("boards")
