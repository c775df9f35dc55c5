"""`dotswarm.sweep`: every code on every fleet, with paired draws."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from dotswarm._coding import make_code
from dotswarm._common import progress as bars
from dotswarm._common.arguments import check_whole
from dotswarm._common.errors import InputError, UnfinishedWarning
from dotswarm._common.exports import public
from dotswarm._files.delays import read_delays
from dotswarm._files.plots import check_plot
from dotswarm._files.writing import as_csv_of_records, check_output, write_file
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect
from dotswarm._numeric.arrays import as_matrix

from .budget import Given, Scheme
from .entrants import Entrant, Record, load_all
from .figures import draw
from .race import Draws, race
from .rows import Row, rows_of

DEFAULT_CODES = "auto", "replication", "uncoded"
MOST_ROUNDS, MOST_STORAGE = 1_000_000, 8
_MOST_PRODUCTS = 50_000_000  # In one sweep. Each keeps three numbers.
VIRTUAL = "emulator:", "rv32:"  # The fleets that run in virtual time.
_LOGIN = re.compile(r"//(?!\?).*@")  # A simulated fleet has none, but may name a file with an @.

T = TypeVar("T")


@dataclass(frozen=True)
class Sweep:
    """A comparison to run: each of `schemes` on each of `fleets`, which are URLs by label."""

    matrix: Any
    schemes: list[Scheme]
    fleets: dict[str, str]
    rounds: int
    storage: float
    draws: Draws
    timeout: float = DEFAULT_TIMEOUT
    trace: Path | None = None

    def run(self, n_jobs: int, shows_progress: bool) -> tuple[dict[str, list[Record]], bool]:
        """Return each fleet's records by its label, and whether Ctrl-C cut the work short.

        Only fleets in virtual time share the cores. The others run afterwards, undisturbed.
        """
        total = len(self.schemes) * len(self.fleets) * self.rounds
        if total > _MOST_PRODUCTS:
            raise InputError(
                f"The sweep has {total:,} products, and {_MOST_PRODUCTS:,} is the most. Split it."
            )
        results: dict[str, list[Record]] = {label: [] for label in self.fleets}
        shared = [name for name, url in self.fleets.items() if n_jobs != 1 and self._is_apart(url)]
        try:
            with bars.progress("Racing", total, shows_progress) as advance:
                self._race_in_processes(shared, n_jobs, results, advance)
                for label, url in self.fleets.items():
                    if label not in shared:
                        self._race(url, self.schemes, results[label], advance)
        except KeyboardInterrupt:
            results = {name: own for name, own in results.items() if own and own[0].seconds}
            if not results:
                raise
            return results, True
        return results, False

    def _is_apart(self, url: str) -> bool:
        """Say whether each code gets a fleet of its own, which is the same in virtual time."""
        return url.startswith(VIRTUAL) and self.trace is None

    def _race(
        self, url: str, schemes: list[Scheme], records: list[Record], advance: Callable[[int], None]
    ) -> list[Record]:
        """Race codes on one fleet. Their records go into `records` before they are filled."""
        seed = self.draws.seed
        if url.startswith(VIRTUAL) and not re.search("[?&]seed=", url):
            url += f"{'&' if '?' in url else '?'}seed={seed}"
        with ExitStack() as stack:
            entrants: list[Entrant] = []
            for own in [[one] for one in schemes] if self._is_apart(url) else [schemes]:
                fleet = stack.enter_context(connect(url, timeout=self.timeout, trace=self.trace))
                entrants += load_all(fleet, self.matrix, own, self.storage, seed)
            records += [entrant.record for entrant in entrants]
            draws = replace(self.draws, reseeds=bool(re.search("[?&]delay=", url)))
            race(entrants, self.rounds, draws, advance)
        return records

    def _race_in_processes(
        self,
        labels: list[str],
        n_jobs: int,
        results: dict[str, list[Record]],
        advance: Callable[[int], None],
    ) -> None:
        if not labels:
            return
        from joblib import Parallel, delayed

        cells = [(label, scheme) for label in labels for scheme in self.schemes]
        calls = (delayed(self._race)(self.fleets[n], [one], [], lambda _: None) for n, one in cells)
        found = Parallel(n_jobs, return_as="generator")(calls)
        for (label, _), records in zip(cells, found, strict=True):
            results[label] += records
            advance(self.rounds)


@public
def sweep(
    X: Any,
    codes: Iterable[Given] | Mapping[str, Given] = DEFAULT_CODES,
    fleets: Iterable[str] | Mapping[str, str] = (DEFAULT_URL,),
    repeat: int = 100,
    seed: int = 0,
    *,
    storage: float = 2,
    straggle: bool = False,
    delay: str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    n_jobs: int = 1,
    progress: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
) -> list[Row]:
    """Time products of a matrix in each code on each fleet, at equal memory and with paired draws.

    In each round, every code gets the same vector, speeds and delays. No matrix is repaired, so a
    code that loses too many boards fails. Ctrl-C returns the rows so far, with a warning.

    Args:
        X: The matrix, as for `Fleet.load`.
        codes: Codes as for `Fleet.load`, or a dictionary of them by label.
        fleets: URLs as for `connect`, or a dictionary of them by label.
        repeat: The number of products of each code on each fleet.
        seed: The seed for vectors, stragglers and random codes, and for an emulator whose URL has
            none.
        storage: What each code may store, over the matrix's bytes. Each gets the most redundancy
            within that, but one that is given with parameters keeps them.
        straggle: Whether each round slows each board to 1/(1+Exp(1)) of its speed.
        delay: The law of each board's added delay, as for `Fleet.straggle`.
        output: A CSV file for the rows.
        plot: A .pdf, .svg or .png file for a figure. It needs the `plot` extra.
        n_jobs: How many processes share the emulated fleets, or -1 for one on each core. Only the
            host's own times depend on it.
        progress: Whether a terminal shows a bar.
        timeout: The seconds after which a product without progress counts as failed.

    Returns:
        A dictionary for each code and fleet, ready for `pandas.DataFrame`. docs/sweeps.md lists
        the columns.

    Raises:
        InputError: An argument is invalid.
        CapacityError: A fleet cannot hold the matrix in some code.
    """
    check_whole("repeat", repeat)
    check_whole("seed", seed, 0)
    if not (isinstance(storage, Real) and 1 <= storage <= MOST_STORAGE):
        raise InputError(f"storage must be from 1 to {MOST_STORAGE}; got {storage!r}.")
    check_jobs(n_jobs)
    for path in filter(None, (output, plot)):
        check_output(Path(path), [Path(delay)] if delay else [])
    if plot is not None:
        check_plot(Path(plot))
    schemes = [Scheme(name, code) for name, code in _labelled(codes, "codes", _code_label).items()]
    for scheme in schemes:
        _code_label(scheme.code)  # A mistake should not wait for its turn.
    draws = Draws(seed, bool(straggle), [] if delay is None else read_delays(delay))
    plan = Sweep(as_matrix(X), schemes, label_fleets(fleets), repeat, storage, draws, timeout)
    results, was_interrupted = plan.run(n_jobs, progress)
    rows = rows_of(results)
    if output is not None:
        write_file(Path(output), as_csv_of_records(rows).encode())
    if plot is not None:
        draw(results, rows, Path(plot))
    if was_interrupted:
        warnings.warn("The sweep was interrupted.", UnfinishedWarning, stacklevel=2)
    return rows


def check_jobs(n_jobs: int) -> None:
    """Raise InputError unless `n_jobs` is a number of processes, or -1 for all cores."""
    if not (isinstance(n_jobs, Integral) and (n_jobs == -1 or 1 <= n_jobs <= 256)):
        raise InputError(f"The number of jobs is from 1 to 256, or -1; got {n_jobs!r}.")


def label_fleets(fleets: Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    """Return fleets' URLs by their labels: those given, or else the URLs without any login."""
    labelled = _labelled(fleets, "fleets", lambda url: _LOGIN.sub("//", str(url)))
    if not all(isinstance(url, str) for url in labelled.values()):
        raise InputError(f"fleets takes URLs, such as {DEFAULT_URL}. Close any open fleet first.")
    return labelled


def _labelled(
    given: Iterable[T] | Mapping[str, T], name: str, label: Callable[[T], str]
) -> dict[str, T]:
    """Return one thing, a list or a dictionary as a dictionary by label."""
    if isinstance(given, Mapping):
        found = {str(key): value for key, value in given.items()}
    else:
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        items: list[Any] = [given] if is_one else list(given)
        found = {label(item): item for item in items}
        if len(found) < len(items):
            raise InputError(f"Two of the {name} have one label. Give a dictionary by label.")
    if not found:
        raise InputError(f"{name} is empty. Give at least one.")
    return found


def _code_label(code: Given) -> str:
    """Check a code, and return its name with the parameters that were given."""
    made = make_code("layered" if code == "auto" else code, None)
    if isinstance(code, str):
        return code
    settings = [
        f"{name}={value}"
        for name, value in vars(made).items()
        if name in getattr(made, "__dataclass_fields__", ())
        and value != getattr(type(made), name, None)
    ]
    return ":".join(filter(None, [made.name, ",".join(settings)]))
