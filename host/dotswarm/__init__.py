"""Make a fleet of cheap, unreliable boards act as one dependable computer.

with dotswarm.connect("emulator://?boards=8&dead=5") as fleet:
    y = fleet.load(X) @ w
"""

from importlib.metadata import version as _version

from . import codes
from .board import Board
from .compression import compress, decompress
from .connection import connect
from .errors import (
    BoardError,
    CapacityError,
    Error,
    InputError,
    LinkError,
    MissingBoardsWarning,
    UnfinishedWarning,
    WrongAnswerWarning,
)
from .fleet import Fleet
from .learn.factoring import lu
from .learn.fusion import FusionClassifier, FusionRegressor, load_model
from .learn.kmeans import KMeans
from .learn.linear import LinearRegression, LogisticRegression, Ridge
from .learn.multitask import MultiTaskClassifier
from .learn.predictions import Prediction
from .learn.ranking import Ranking, pagerank
from .master.core import Traffic
from .master.job import Arrival
from .matrix import CodedMatrix
from .pooling import Pooled
from .product import Result
from .sensing.telemetry import Samples, telemetry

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
