"""Keeps the module paths of release 0.1 importable, with a DeprecationWarning.

A program may have imported a public name from the module that defined it, as in
`from dotswarm.errors import Error`, and a pickled model names such modules too.
"""

import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_CODES = "bernoulli binary blocks code cross diagonal layered lt mds polynomial replication"
_CODES += " short_dot sparse_mds uncoded"

# From each old module to the one that has its contents now. Both are inside `dotswarm`.
MOVED = {
    "backend": "_core.backend",
    "board": "_common.board",
    "cli": "_cli",
    "coding": "_coding",
    **{f"coding.{name}": f"_coding.{name}" for name in _CODES.split()},
    "compression": "_compression",
    "connection": "_fleet.connection",
    "errors": "_common.errors",
    "fleet": "_fleet.fleet",
    "learn": "_algorithms",
    "learn.estimator": "_algorithms.estimator",
    "learn.factoring": "_algorithms.factoring",
    "learn.fusion": "_fusion.models",
    "learn.kmeans": "_algorithms.kmeans",
    "learn.layers": "_nn.layers",
    "learn.linear": "_algorithms.linear",
    "learn.model_files": "_fusion.model_files",
    "learn.multitask": "_algorithms.multitask",
    "learn.network": "_nn.network",
    "learn.predictions": "_fusion.predictions",
    "learn.ranking": "_algorithms.ranking",
    "learn.views": "_fusion.scales",
    "master": "_core",
    "master.core": "_core.master",
    "master.job": "_products.job",
    "matrix": "_products.matrix",
    "pooling": "_pooling.pooler",
    "product": "_products.product",
    "sensing": "_sensing",
    "sensing.sampling": "_sensing.sampling",
    "sensing.telemetry": "_sensing.telemetry",
}


class MovedModules:
    """An import hook that makes a stand-in for each module in MOVED."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Accept the import of an old module, and leave any other to Python."""
        package, _, old = name.partition(".")
        if package != "dotswarm" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Return None, so that Python creates an empty module as the stand-in for an old one."""

    def exec_module(self, module: ModuleType) -> None:
        """Make the stand-in for an old module forward attribute lookups to the new module."""
        vars(module)["__getattr__"] = partial(_forward, module.__name__.partition(".")[2])


def install() -> None:
    """Install the import hook for old module paths.

    It goes first, ahead of any folder that an upgrade has left behind with its caches.
    """
    sys.meta_path.insert(0, MovedModules())


def _forward(old: str, name: str) -> Any:
    """Look an old module's attribute up in the new module, and warn that it has moved."""
    if f"{old}.{name}" in MOVED:
        return import_module(f"dotswarm.{old}.{name}")
    missing = AttributeError(f"module 'dotswarm.{old}' has no attribute {name!r}")
    if name.startswith("__") and name != "__all__":
        raise missing  # Tools probe every module for __file__ and such; that must import nothing.
    new = import_module(f"dotswarm.{MOVED[old]}")
    if name == "__all__":
        return [own for own in vars(new) if not own.startswith("_")]
    if not hasattr(new, name):
        raise missing
    value = getattr(new, name)
    home = getattr(value, "__module__", None)
    remedy = (
        f"import it from {home}"
        if home in ("dotswarm", "dotswarm.codes")
        else "it is not public. If it came from a pickle, save that again"
    )
    warnings.warn(f"dotswarm.{old}.{name} has moved; {remedy}.", DeprecationWarning, stacklevel=2)
    return value
