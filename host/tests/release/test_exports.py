"""The line between public and private, as it is today."""

import ast
import pickle
import re
from importlib import import_module
from pathlib import Path

import pytest

import dotswarm

from .interface import exports

PACKAGE = Path(dotswarm.__file__).parent
EXPORTS = """
    Arrival Board BoardError BoardsLostError CapacityError CodedMatrix Error Faults Fleet
    FusionClassifier FusionRegressor InputError KMeans LinearRegression LinkError LogisticRegression
    MissingBoardsWarning MultiTaskClassifier NotFittedError Pooled Prediction Ranking Result Ridge
    AnomalyDetector SensorFault OutlierWarning RoundingWarning
    Samples Traffic UnfinishedWarning WrongAnswerWarning codes compress connect decompress
    load_model lu mpi pagerank sweep telemetry
    Network load_network Deployment Inference PooledDeployment PooledInference
"""
CODE_EXPORTS = """
    Balanced
    Bernoulli Binary BlockCode Code Cross CyclicRepetition Diagonal FractionalRepetition
    Group Lagrange
    Layered Lt Mds NoRoomError Polynomial
    RandomCode Replication Room ShortDot SparseMds Uncoded
"""
# Only a command can raise these, and it prints their message instead.
COMMAND_LINE_ERRORS = {
    "AbsentError",
    "NotAllowedError",
    "UnfitError",
    "WrongKeyError",
    "_VersionError",
}
# These add a base class from Python or scikit-learn to an exported error, and are caught as that.
MIXED_ERRORS = {"InputTypeError", "UnfittedError"}
ERRORS = [
    export
    for export in exports().values()
    if isinstance(export, type) and issubclass(export, Exception)
]


def test_the_exports_are_exactly_these():
    assert sorted(dotswarm.__all__) == sorted(EXPORTS.split())
    assert sorted(dotswarm.codes.__all__) == CODE_EXPORTS.split()


def test_each_export_reports_its_public_module_and_name():
    named = {name: export for name, export in exports().items() if callable(export)}
    assert [f"{one.__module__}.{one.__qualname__}" for one in named.values()] == list(named)


def test_the_lazy_exports_and_the_imports_for_type_checkers_agree_with_all():
    lazy = [(module, name) for module, names in dotswarm._EXPORTS.items() for name in names]
    assert sorted(["codes", "mpi", *(name for _, name in lazy)]) == sorted(dotswarm.__all__)
    tree = ast.parse((PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    block = next(node for node in tree.body if isinstance(node, ast.If))
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    typed = {(node.module, alias.name) for node in imports for alias in node.names}
    assert typed == {(None, "codes"), (None, "mpi"), *lazy}


def test_codes_and_mpi_are_the_only_public_modules():
    parts = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {part for part in parts if not part.startswith("_")} == {"codes.py", "mpi.py"}


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_every_error_and_warning_that_a_program_can_meet_is_exported():
    for path in PACKAGE.rglob("*.py"):
        if re.search(r"class \w+\([^)]*(Error|Warning)", path.read_text(encoding="utf-8")):
            parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
            import_module(".".join(parts).removesuffix(".__init__"))
    kinds = descendants(dotswarm.Error) | descendants(Warning)
    ours = {kind for kind in kinds if kind.__module__.partition(".")[0] == "dotswarm"}
    assert {kind.__name__ for kind in ours - set(ERRORS)} <= COMMAND_LINE_ERRORS | MIXED_ERRORS
    assert dotswarm.UnfinishedWarning in ours


@pytest.mark.parametrize("kind", ERRORS)
def test_an_error_or_warning_survives_pickling(kind):
    with dotswarm.connect("emulator://?boards=1") as fleet:
        arguments = {
            dotswarm.MissingBoardsWarning: [["left", 2]],
            dotswarm.WrongAnswerWarning: fleet.boards,
            dotswarm.codes.NoRoomError: [1000, 1.5, 2],
        }
    error = kind(*arguments.get(kind, ["The cause. The remedy."]))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (kind, str(error), vars(error))
