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
    """Data that only the user can supply are missing: an error if the experiment was named."""


@dataclass(frozen=True)
class Setting:
    data: Data
    quick: bool = False
    seed: int = 0

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])


@dataclass(frozen=True)
class Outcome:
    rows: list[Row]
    figure: "Figure"
    findings: list[str]  # The measurements that bear on the paper's claims.

    def as_csv(self) -> str:
        stream = io.StringIO()
        writer = csv.DictWriter(stream, list(self.rows[0]), lineterminator="\n")
        writer.writeheader()
        for row in self.rows:
            writer.writerow({k: f"{v:.6g}" if isinstance(v, float) else v for k, v in row.items()})
        return stream.getvalue()


class Experiment(Protocol):
    """A module of this package."""

    TITLE: str

    def prepare(self, data: Data) -> object:
        """Read the data that `run` will, so that a bad file stops the command before any work."""

    def run(self, setting: Setting) -> Outcome: ...


def tracked(label: str, cases: Sequence[T]) -> Iterator[T]:
    with progress(label, len(cases)) as advance:
        for case in cases:
            yield case
            advance(1)


def column(rows: list[Row], name: str, **where: object) -> Any:
    """Return one column of the rows that have these values."""
    return np.array([row[name] for row in rows if where.items() <= row.items()])


def distinct(rows: list[Row], name: str) -> list[Any]:
    return list(dict.fromkeys(row[name] for row in rows))
