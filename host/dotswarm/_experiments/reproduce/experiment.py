"""What an experiment is given, and what it returns."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.progress import progress

from .data import Data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row: TypeAlias = dict[str, Any]
T = TypeVar("T")


class AbsentError(InputError):
    """Data that only the user can supply are missing.

    The experiment is then skipped, unless the user asked for it by name.
    """


@dataclass(frozen=True)
class Setting:
    """What an experiment runs with: its data, its seed, and whether to run a small version."""

    data: Data
    quick: bool = False
    seed: int = 0

    def rng(self, *stream: int) -> np.random.Generator:
        """Return a random generator that depends only on the seed and the `stream` numbers."""
        return np.random.default_rng([self.seed, *stream])


@dataclass(frozen=True)
class Outcome:
    """An experiment's measurements, its figure, and its findings in words."""

    rows: list[Row]
    figure: "Figure"
    findings: list[str]  # The measurements that bear on the paper's claims.

    def as_csv(self) -> str:
        """Format the rows as CSV, with floats to six significant digits."""
        stream = io.StringIO()
        writer = csv.DictWriter(stream, list(self.rows[0]), lineterminator="\n")
        writer.writeheader()
        for row in self.rows:
            writer.writerow({k: f"{v:.6g}" if isinstance(v, float) else v for k, v in row.items()})
        return stream.getvalue()


class Experiment(Protocol):
    """The interface that each experiment's module provides."""

    TITLE: str

    def prepare(self, data: Data) -> object:
        """Read the data that `run` needs, so that a bad file stops the command before any work."""

    def run(self, setting: Setting) -> Outcome:
        """Carry out the experiment."""


def tracked(label: str, cases: Sequence[T]) -> Iterator[T]:
    """Yield the cases, while a progress bar counts them."""
    with progress(label, len(cases)) as advance:
        for case in cases:
            yield case
            advance(1)


def column(rows: list[Row], name: str, **where: object) -> Any:
    """Return the column `name` of the rows that match `where`, as an array."""
    return np.array([row[name] for row in rows if where.items() <= row.items()])


def distinct(rows: list[Row], name: str) -> list[Any]:
    """Return a column's distinct values, in order of first appearance."""
    return list(dict.fromkeys(row[name] for row in rows))
