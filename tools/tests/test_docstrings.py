"""The shipped code has a docstring on every module, class and function without an underscore."""

import ast
from importlib import import_module
from inspect import getdoc
from operator import attrgetter

import pytest

from environment import ROOT


def undocumented(node, prefix=""):
    """Yield the dotted name of each class and function under a node that lacks a docstring."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            if not ast.get_docstring(child):
                yield prefix + child.name
            yield from undocumented(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = {ast.unparse(one).rpartition(".")[2] for one in child.decorator_list}
            is_exempt = child.name.startswith("_") or marks & {"setter", "overload"}
            if not is_exempt and not ast.get_docstring(child):
                yield prefix + child.name
        else:
            yield from undocumented(child, prefix)


def overrides_a_documented_method(module, name):
    owner, _, method = name.rpartition(".")
    try:
        bases = attrgetter(owner)(import_module(module)).__mro__[1:] if owner else []
    except (ImportError, AttributeError):  # It exists only on a board, or only for mypy.
        return False
    return any(method in vars(base) and getdoc(getattr(base, method)) for base in bases)


@pytest.mark.parametrize(
    "package", ["host/dotswarm", "firmware/dotswarm_node", "protocol/dotswarm_protocol"]
)
def test_every_module_class_and_function_has_a_docstring(package):
    top, missing = ROOT / package, []
    paths = sorted(top.rglob("*.py*"))
    assert paths
    for path in (path for path in paths if path.suffix in (".py", ".pyi")):
        module = ".".join(path.relative_to(top.parent).with_suffix("").parts)
        module, tree = module.removesuffix(".__init__"), ast.parse(path.read_bytes())
        if not ast.get_docstring(tree):
            missing.append(module)
        missing += [
            f"{module}.{name}"
            for name in undocumented(tree)
            if not overrides_a_documented_method(module, name)
        ]
    assert not missing, "\n".join(["These have no docstring:", *missing])


def test_only_the_exempt_may_go_without():
    source = """
class _Private:
    def __len__(self): ...
    def _helper(self): ...
    def method(self):
        def nested(): ...
    @size.setter
    def size(self, value): ...
if True:
    def conditional(): ...
def documented(): "Do nothing."
"""
    assert list(undocumented(ast.parse(source))) == ["_Private", "_Private.method", "conditional"]
    assert overrides_a_documented_method("dotswarm.codes", "Mds.generator")
    assert not overrides_a_documented_method("dotswarm", "Fleet.load")
