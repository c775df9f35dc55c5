"""The codes that `Fleet.load` and the models take, and the base classes for writing your own."""

from ._coding.balanced import Balanced
from ._coding.bernoulli import Bernoulli
from ._coding.binary import Binary
from ._coding.blocks import BlockCode, RandomCode
from ._coding.code import Code, Group, NoRoomError, Room
from ._coding.cross import Cross
from ._coding.diagonal import Diagonal
from ._coding.lagrange import Lagrange
from ._coding.layered import Layered
from ._coding.lt import Lt
from ._coding.mds import Mds
from ._coding.polynomial import Polynomial
from ._coding.repetition import CyclicRepetition, FractionalRepetition
from ._coding.replication import Replication
from ._coding.short_dot import ShortDot
from ._coding.sparse_mds import SparseMds
from ._coding.uncoded import Uncoded

__all__ = [
    "Balanced",
    "Bernoulli",
    "Binary",
    "BlockCode",
    "Code",
    "Cross",
    "CyclicRepetition",
    "Diagonal",
    "FractionalRepetition",
    "Group",
    "Lagrange",
    "Layered",
    "Lt",
    "Mds",
    "NoRoomError",
    "Polynomial",
    "RandomCode",
    "Replication",
    "Room",
    "ShortDot",
    "SparseMds",
    "Uncoded",
]
