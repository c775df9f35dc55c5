"""The codes, to pass to `Fleet.load` with their parameters, and the bases for one of your own."""

from .coding.bernoulli import Bernoulli
from .coding.binary import Binary
from .coding.blocks import BlockCode, RandomCode
from .coding.code import Code, Group, Room
from .coding.cross import Cross
from .coding.diagonal import Diagonal
from .coding.layered import Layered
from .coding.lt import Lt
from .coding.mds import Mds
from .coding.polynomial import Polynomial
from .coding.replication import Replication
from .coding.short_dot import ShortDot
from .coding.sparse_mds import SparseMds
from .coding.uncoded import Uncoded

__all__ = [
    "Bernoulli",
    "Binary",
    "BlockCode",
    "Code",
    "Cross",
    "Diagonal",
    "Group",
    "Layered",
    "Lt",
    "Mds",
    "Polynomial",
    "RandomCode",
    "Replication",
    "Room",
    "ShortDot",
    "SparseMds",
    "Uncoded",
]
