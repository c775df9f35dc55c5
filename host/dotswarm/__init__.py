"""Make a fleet of cheap, unreliable boards act as one dependable computer.

    with dotswarm.connect("emulator://?boards=8&dead=5") as fleet:
        y = fleet.load(X) @ w

This module, `dotswarm.codes` and `dotswarm.mpi` are the public API. Every module whose name starts
with an underscore is internal, and may change in any release.
"""

import importlib as _importlib
import typing as _typing

from . import _moved

if _typing.TYPE_CHECKING:
    from . import codes, mpi
    from ._algorithms.factoring import lu
    from ._algorithms.kmeans import KMeans
    from ._algorithms.linear import LinearRegression, LogisticRegression, Ridge
    from ._algorithms.multitask import MultiTaskClassifier
    from ._algorithms.ranking import Ranking, pagerank
    from ._common.board import Board
    from ._common.errors import (
        BoardError,
        BoardsLostError,
        CapacityError,
        Error,
        InputError,
        LinkError,
        MissingBoardsWarning,
        NotFittedError,
        OutlierWarning,
        RoundingWarning,
        UnfinishedWarning,
        WrongAnswerWarning,
    )
    from ._compression import compress, decompress
    from ._core.backend import Faults
    from ._core.master import Traffic
    from ._experiments.bench.sweep import sweep
    from ._fleet.connection import connect
    from ._fleet.fleet import Fleet
    from ._fusion.detector import AnomalyDetector
    from ._fusion.models import FusionClassifier, FusionRegressor, load_model
    from ._fusion.predictions import Prediction, SensorFault
    from ._networks.boards.deployment import Deployment, Inference
    from ._networks.boards.encoders import PooledDeployment, PooledInference
    from ._networks.network import Network, load_network
    from ._pooling.pooler import Pooled
    from ._products.job import Arrival
    from ._products.matrix import CodedMatrix
    from ._products.product import Result
    from ._sensing.telemetry import Samples, telemetry

    __version__: str

__all__ = [
    "AnomalyDetector",
    "Arrival",
    "Board",
    "BoardError",
    "BoardsLostError",
    "CapacityError",
    "CodedMatrix",
    "Deployment",
    "Error",
    "Faults",
    "Fleet",
    "FusionClassifier",
    "FusionRegressor",
    "Inference",
    "InputError",
    "KMeans",
    "LinearRegression",
    "LinkError",
    "LogisticRegression",
    "MissingBoardsWarning",
    "MultiTaskClassifier",
    "Network",
    "NotFittedError",
    "OutlierWarning",
    "Pooled",
    "PooledDeployment",
    "PooledInference",
    "Prediction",
    "Ranking",
    "Result",
    "Ridge",
    "RoundingWarning",
    "Samples",
    "SensorFault",
    "Traffic",
    "UnfinishedWarning",
    "WrongAnswerWarning",
    "codes",
    "compress",
    "connect",
    "decompress",
    "load_model",
    "load_network",
    "lu",
    "mpi",
    "pagerank",
    "sweep",
    "telemetry",
]

# The exports of each module. A module is imported when one of them is first used, so that the
# command line starts without NumPy.
_EXPORTS = {
    "_algorithms.factoring": ["lu"],
    "_algorithms.kmeans": ["KMeans"],
    "_algorithms.linear": ["LinearRegression", "LogisticRegression", "Ridge"],
    "_algorithms.multitask": ["MultiTaskClassifier"],
    "_algorithms.ranking": ["Ranking", "pagerank"],
    "_common.board": ["Board"],
    "_common.errors": [
        "BoardError",
        "BoardsLostError",
        "CapacityError",
        "Error",
        "InputError",
        "LinkError",
        "MissingBoardsWarning",
        "NotFittedError",
        "OutlierWarning",
        "RoundingWarning",
        "UnfinishedWarning",
        "WrongAnswerWarning",
    ],
    "_compression": ["compress", "decompress"],
    "_core.backend": ["Faults"],
    "_core.master": ["Traffic"],
    "_experiments.bench.sweep": ["sweep"],
    "_fleet.connection": ["connect"],
    "_fleet.fleet": ["Fleet"],
    "_fusion.detector": ["AnomalyDetector"],
    "_fusion.models": ["FusionClassifier", "FusionRegressor", "load_model"],
    "_fusion.predictions": ["Prediction", "SensorFault"],
    "_networks.boards.deployment": ["Deployment", "Inference"],
    "_networks.boards.encoders": ["PooledDeployment", "PooledInference"],
    "_networks.network": ["Network", "load_network"],
    "_pooling.pooler": ["Pooled"],
    "_products.job": ["Arrival"],
    "_products.matrix": ["CodedMatrix"],
    "_products.product": ["Result"],
    "_sensing.telemetry": ["Samples", "telemetry"],
}

_moved.install()


def _load(name: str) -> object:
    """Import an export, or a module of an earlier release, on first use."""
    if name == "__version__":
        return _importlib.import_module("importlib.metadata").version("dotswarm")
    if name in ("codes", "mpi") or name in _moved.MOVED:
        return _importlib.import_module(f".{name}", __name__)
    for module, names in _EXPORTS.items():
        if name in names:
            globals()[name] = getattr(_importlib.import_module(f".{module}", __name__), name)
            return globals()[name]
    raise AttributeError(f"module 'dotswarm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not _typing.TYPE_CHECKING:  # Or type checkers would accept any name.
    __getattr__ = _load
