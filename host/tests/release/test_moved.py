"""Each export still imports from the module that defined it in the release, with a warning."""

import subprocess
import sys
import warnings
from importlib import import_module

import pytest

import dotswarm
from dotswarm._moved import MOVED

from .facts import recorded
from .interface import exports

MODULES = recorded("modules")


@pytest.mark.parametrize(("export", "module"), MODULES.items())
def test_an_export_imports_from_its_old_module_with_a_warning_at_the_callers_line(export, module):
    home, _, name = export.rpartition(".")
    names = {}
    with pytest.warns(DeprecationWarning, match=f"import it from {home}.$") as caught:
        exec(compile(f"from {module} import {name}", "program.py", "exec"), names)
    assert names[name] is exports()[export]
    assert {warning.filename for warning in caught} == {"program.py"}


@pytest.mark.parametrize("module", sorted(set(MODULES.values())))
def test_a_star_import_of_an_old_module_gives_its_exports(module):
    names = {}
    with pytest.warns(DeprecationWarning, match="has moved"):
        exec(f"from {module} import *", names)
    for export in (export for export, old in MODULES.items() if old == module):
        assert names[export.rpartition(".")[2]] is exports()[export]


@pytest.mark.parametrize("module", ["dotswarm", "dotswarm.codes"])
def test_a_star_import_of_a_public_module_gives_its_exports_without_a_warning(module):
    names = {}
    with warnings.catch_warnings(action="error"):
        exec(f"from {module} import *", names)
    released = {name.rpartition(".")[2] for name in MODULES if name.rpartition(".")[0] == module}
    assert released <= names.keys()


@pytest.mark.parametrize(
    "program",
    [
        "import dotswarm.errors; assert dotswarm.errors.Error is dotswarm.Error",
        "import dotswarm; assert dotswarm.errors.Error is dotswarm.Error",
        "import dotswarm; assert dotswarm.learn.linear.Ridge is dotswarm.Ridge",
        "import dotswarm.coding.mds as old, dotswarm; assert old.Mds is dotswarm.codes.Mds",
        "from dotswarm import errors, Error; assert errors.Error is Error",
        "from dotswarm.cli import main; main(['--version'])",  # The release's installed script.
    ],
)
def test_an_old_module_works_as_a_programs_first_import(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "<string>:1: DeprecationWarning: dotswarm." in done.stderr


def test_every_old_module_leads_to_one_that_exists():
    for old, new in MOVED.items():
        assert import_module(f"dotswarm.{new}").__name__ == f"dotswarm.{new}", old


def test_a_name_that_never_existed_fails_as_usual():
    with pytest.raises(ImportError, match="cannot import name 'Nothing'"):
        exec("from dotswarm.errors import Nothing")
    with pytest.raises(ModuleNotFoundError):
        import_module("dotswarm.learn.nothing")
    assert not hasattr(dotswarm, "nothing")
