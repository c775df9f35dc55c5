"""Make a fleet of cheap, unreliable boards act as one dependable computer.

with dotswarm.connect("emulator://?boards=8&dead=5") as fleet:
    y = fleet.load(X) @ w
"""

from importlib.metadata import version as _version

from . import codes
from ._algorithms.factoring import lu
from ._algorithms.kmeans import KMeans
from ._algorithms.linear import LinearRegression, LogisticRegression, Ridge
from ._algorithms.multitask import MultiTaskClassifier
from ._algorithms.ranking import Ranking, pagerank
from ._common.board import Board
from ._common.errors import (
    BoardError,
    CapacityError,
    Error,
    InputError,
    LinkError,
    MissingBoardsWarning,
    UnfinishedWarning,
    WrongAnswerWarning,
)
from ._compression import compress, decompress
from ._core.master import Traffic
from ._fleet.connection import connect
from ._fleet.fleet import Fleet
from ._fusion.models import FusionClassifier, FusionRegressor, load_model
from ._fusion.predictions import Prediction
from ._pooling.pooler import Pooled
from ._products.job import Arrival
from ._products.matrix import CodedMatrix
from ._products.product import Result
from ._sensing.telemetry import Samples, telemetry

__version__ = _version("dotswarm")

__all__ = [
    "Arrival",
    "Board",
    "BoardError",
    "CapacityError",
    "CodedMatrix",
    "Error",
    "Fleet",
    "FusionClassifier",
    "FusionRegressor",
    "InputError",
    "KMeans",
    "LinearRegression",
    "LinkError",
    "LogisticRegression",
    "MissingBoardsWarning",
    "MultiTaskClassifier",
    "Pooled",
    "Prediction",
    "Ranking",
    "Result",
    "Ridge",
    "Samples",
    "Traffic",
    "UnfinishedWarning",
    "WrongAnswerWarning",
    "codes",
    "compress",
    "connect",
    "decompress",
    "load_model",
    "lu",
    "pagerank",
    "telemetry",
]
