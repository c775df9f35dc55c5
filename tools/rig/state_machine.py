"""A Hypothesis state machine that calls every operation of a fleet, under faults.

The work is so small that one board is enough for it, and one honest board is always up. So any
error fails a run, as does a wrong value, or a call that lasts longer than the fleet's timeout.
"""

import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import hypothesis
import numpy as np
import scipy.sparse
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import dotswarm
from dotswarm._coding import CODES
from dotswarm_protocol.messages import MAX_BATCH

from .emulator import node, repeat_frames_late
from .troubles import FAULTS, TroubledFleet

_STEPS = 8  # At most, in one run.
_MOST_PENDING = 2  # Faults that can strike inside one call, beside any number before it.
_LATEST_FRAME = 5.0  # Seconds after which no late frame is still under way.
_MOST_BYTES_FOR_A_BATCH = 1500  # With more, its results alone can fill ESP-NOW for a timeout.
_VIEWS = 3

_SEEDS = st.integers(0, 2**16)
_DELAYS = st.sampled_from([None, 0, 1e-5, 1e-4]) | st.integers(1, 120).map(lambda ms: ms / 1000)
# A fault, its board, and the seconds into the call at which it strikes, or None for before it.
_TROUBLES = st.lists(
    st.tuples(st.sampled_from(FAULTS), st.integers(0, 7), _DELAYS | st.sampled_from([1.5, 2.5])),
    max_size=3,
)
_MODES = st.sampled_from(["auto", "gather", "overhear", "bitwise"])
_CODES = st.sampled_from(["auto", "auto", "auto", *CODES])

Troubles = list[tuple[str, int, float | None]]


class FleetMachine(RuleBasedStateMachine):
    """One run: an emulated fleet with a loaded matrix. Each rule brings its own faults."""

    counts: ClassVar[Counter[str]] = Counter()  # Of runs, calls and faults so far.
    boards: TroubledFleet

    @initialize(
        count=st.integers(1, 5),
        link=st.sampled_from(["wifi", "ideal", "espnow", "uart"]),
        key=st.sampled_from(["off", "on"]),
        loss=st.sampled_from([0, 0, 0.05, 0.15]),
        jumble=st.sampled_from([0, 0.05, 0.3]),
        echo=st.booleans(),
        flash=st.sampled_from([0, 100_000]),
        seed=_SEEDS,
        code=_CODES,
    )
    def connect(self, count: int, echo: bool, code: str, **options: Any) -> None:
        """Connect, and load a matrix. With `echo`, each frame comes once more, much later."""
        query = "&".join(f"{name}={value}" for name, value in options.items())
        replay = _signal_file(count)[1]
        self.boards = TroubledFleet(f"emulator://?boards={count}&ram=16384&replay={replay}&{query}")
        self.fleet, self.link = self.boards.fleet, options["link"]
        self.is_clean = not (options["loss"] or options["jumble"] or echo)
        self.rng = np.random.default_rng(options["seed"])
        if echo:
            repeat_frames_late(self.fleet, 0.2, options["seed"])
        self.counts["runs"] += 1
        self.load([], code, "bytes")

    def teardown(self) -> None:
        """Close the fleet."""
        if hasattr(self, "boards"):
            self.fleet.close()

    @rule(troubles=_TROUBLES, seconds=st.sampled_from([0.01, 1, 11, 100]))
    def wait(self, troubles: Troubles, seconds: float) -> None:
        """Let time pass."""
        self._inflict(troubles)
        self.fleet.rest(seconds)

    @rule(troubles=_TROUBLES, code=_CODES, kind=st.sampled_from(["bytes", "wide", "sparse"]))
    def load(self, troubles: Troubles, code: str, kind: str) -> None:
        """Replace the matrix with another."""
        peak, rows = 2000 if kind == "wide" else 100, self.rng.choice([5, 24, 70])
        self.X = self.rng.integers(-peak, peak, (rows, 16))
        self.X *= self.rng.random(self.X.shape) < (0.1 if kind == "sparse" else 1)
        if code == "lagrange" and len(self.boards.good() & self._online()) < 2:
            code = "auto"
        self.boards.least = 2 if code == "lagrange" else 1  # No one board may see the matrix.
        with self._call("load", troubles):
            given = scipy.sparse.csr_array(self.X) if kind == "sparse" else self.X
            self.A = self.fleet.load(given, code)
        self.has_parity = not self.A.sparse and code != "lagrange" and _has_parity(self.A)

    @rule(
        troubles=_TROUBLES,
        shape=st.sampled_from([(), (3,), (MAX_BATCH + 1,)]),
        order=st.sampled_from(["rows", "rows", "columns", "random"]),
    )
    def multiply(self, troubles: Troubles, shape: tuple[int, ...], order: str) -> None:
        """Multiply by one vector, or by several."""
        if self.A.stored_bytes > _MOST_BYTES_FOR_A_BATCH:
            shape = min(shape, (3,))
        w = self.rng.integers(-999, 999, (self.X.shape[1], *shape))
        if self.A.sparse or w.size > 3 * len(w):  # In slices, a batch outlasts the timeout.
            order = "rows"
        with self._call("product", troubles):
            result = self.A.compute(w, order=order)
        assert result.exact.all()
        np.testing.assert_array_equal(result.y, self.X @ w)

    @rule(troubles=_TROUBLES)
    def multiply_by_the_transpose(self, troubles: Troubles) -> None:
        """Multiply from the left, which loads the transpose the first time."""
        v = self.rng.integers(-999, 999, len(self.X))
        with self._call("product", troubles):
            np.testing.assert_array_equal(v @ self.A, v @ self.X)

    @rule(troubles=_TROUBLES, deadline=st.sampled_from([1e-4, 0.02, 0.3]))
    def multiply_by_a_deadline(self, troubles: Troubles, deadline: float) -> None:
        """Multiply with a deadline, which must be kept. What is marked exact must be."""
        w = self.rng.integers(-999, 999, self.X.shape[1])
        with self._call("deadline", troubles):
            result = self.A.compute(w, deadline)
        assert self.boards.now() - self.boards.began_at <= deadline + 1e-9
        np.testing.assert_array_equal(result.y[result.exact], (self.X @ w)[result.exact])

    @rule(troubles=_TROUBLES, taken=st.sampled_from([None, 1]))
    def refine(self, troubles: Troubles, taken: int | None) -> None:
        """Take all of a product's improving results, or only the first."""
        w = self.rng.integers(-999, 999, self.X.shape[1])
        with self._call("refine", troubles), closing(self.A.refine(w, steps=3)) as estimates:
            results = list(islice(estimates, taken))
        assert taken or results[-1].exact.all()
        for result in results:
            np.testing.assert_array_equal(result.y[result.exact], (self.X @ w)[result.exact])

    @rule(troubles=_TROUBLES, code=st.sampled_from(["polynomial", "matdot"]))
    def multiply_two_coded_matrices(self, troubles: Troubles, code: str) -> None:
        """Multiply with `Fleet.matmul`."""
        X, Y = self.rng.integers(-99, 99, (2, 6, 6))
        with self._call("matmul", troubles):
            np.testing.assert_array_equal(self.fleet.matmul(X, Y, code), X @ Y)

    @rule(troubles=_TROUBLES, after=_TROUBLES)
    def shuffle(self, troubles: Troubles, after: Troubles) -> None:
        """Shuffle, if the matrix was loaded with parity rows, and multiply."""
        if self.has_parity:
            with self._call("shuffle", troubles):
                self.A.shuffle()
            self.multiply(after, (), "rows")

    @rule(troubles=_TROUBLES)
    def rebalance(self, troubles: Troubles) -> None:
        """Code the matrix anew, and multiply."""
        with self._call("rebalance", troubles):
            self.A.rebalance()
        self.multiply([], (), "rows")

    @rule(troubles=_TROUBLES)
    def survey(self, troubles: Troubles) -> None:
        """Ask who is there."""
        with self._call("survey", troubles):
            online = {board.name for board in self.fleet.survey() if board.online}
        assert self._due() <= online
        long_ago = self.boards.began_at - (0.2 if self.is_clean else _LATEST_FRAME)
        for name, truth in self.boards.truths.items():
            assert truth.is_up or truth.changed_at > long_ago or name not in online

    @rule(troubles=_TROUBLES, mode=_MODES, features=st.sampled_from([1, 9, 300]))
    def pool(self, troubles: Troubles, mode: str, features: int) -> None:
        """Pool values with many ties. Only boards that were down may be missing."""
        names = [board.name for board in self.fleet.boards]
        values = self.rng.integers(-4, 4, (len(names), features))
        with self._call("pool", troubles, needs_one_of=names):
            pooled = self.fleet.pool(values, self._allowed(mode))
            assert not self._due() & {names[number] for number in pooled.missing}
            assert pooled.confirmed == (not pooled.missing)
            values[pooled.missing] = -99
            np.testing.assert_array_equal(pooled.max, values.max(axis=0))
            np.testing.assert_array_equal(pooled.winners, values.argmax(axis=0))

    @rule(troubles=_TROUBLES)
    def straggle(self, troubles: Troubles) -> None:
        """Slow the first board a little."""
        with self._call("straggle", troubles, needs_one_of=["b0"]):
            self.fleet.straggle([0], speed=0.5)

    @rule(troubles=_TROUBLES)
    def fit_by_gradients(self, troubles: Troubles) -> None:
        """Fit a linear model."""
        X = self.rng.integers(-9, 9, (24, 2))
        with self._call("fit", troubles):
            model = dotswarm.LinearRegression(tol=1e-3).fit(X, X @ [2, -1] + 3, self.fleet)
        np.testing.assert_allclose([*model.coef_, model.intercept_], [2, -1, 3], atol=0.1)

    @rule(troubles=_TROUBLES, algorithm=st.sampled_from(["k-means", "lu", "pagerank"]))
    def iterate(self, troubles: Troubles, algorithm: str) -> None:
        """Run one of the algorithms that load matrices of their own."""
        X = self.rng.integers(-9, 9, (6, 4)) + 50 * (np.arange(6) % 2)[:, None]
        with self._call(algorithm, troubles):
            if algorithm == "k-means":
                model = dotswarm.KMeans(2, init=X[:2]).fit(X, fleet=self.fleet)
                np.testing.assert_allclose(model.cluster_centers_[1], X[1::2].mean(axis=0))
            elif algorithm == "lu":
                P, L, U = dotswarm.lu(X, self.fleet, block=2)
                np.testing.assert_allclose(P @ L @ U, X, atol=1e-4)
            else:  # Two nodes point to a third, which points to itself.
                scores = dotswarm.pagerank(np.array([[0, 0, 1]] * 3), self.fleet).scores
                np.testing.assert_allclose(scores, [0.05, 0.05, 0.9], atol=1e-6)

    @rule(troubles=_TROUBLES, mode=_MODES, trains=st.booleans())
    def fuse(self, troubles: Troubles, mode: str, trains: bool) -> None:
        """Train a fusion model on the boards, or run one there and compare it with the host."""
        views, labels, model = _fusion_model()
        if not self._all_are_honest(troubles):
            return
        with self._call("fusion", troubles, needs_one_of=list(views)) as caught:
            if trains:
                _small_classifier().fit(views, labels, self.fleet, self._allowed(mode))
            else:
                pooled = model.transform(views, self.fleet, self._allowed(mode))
            missing = {name for one in caught for name in getattr(one.message, "boards", [])}
            assert not self._due() & missing
            if not (trains or missing & self._struck()):
                present = {name: None if name in missing else own for name, own in views.items()}
                np.testing.assert_array_equal(pooled, model.transform(present))

    @rule(troubles=_TROUBLES)
    def sense(self, troubles: Troubles) -> None:
        """Stream a few windows. Each value is the signal's, or NaN if its frame was lost."""
        has_news = self.boards.pending or any(fault == "join" for fault, *_ in troubles)
        if has_news or self.boards.good() - self._online():
            return  # A stream uses the boards that were known at its start, and waits for them.
        with (
            self._call("telemetry", troubles),
            closing(dotswarm.telemetry(self.fleet, window=8)) as stream,
        ):
            values = np.vstack([samples.values for samples in islice(stream, 4)])
        assert (np.isnan(values) | (values == 7)).all()

    @rule(troubles=_TROUBLES)
    def close_the_matrix(self, troubles: Troubles) -> None:
        """Close the matrix, which must free every board that the host can reach, and load again."""
        self._inflict(troubles)
        self.A.close()
        self.fleet.rest(2 * _LATEST_FRAME)
        for board in self.fleet.boards:
            if board.online and self.boards.truths[board.name].is_up:
                assert not node(self.fleet, int(board.name[1:])).memory.shards
        self.load([], "auto", "bytes")

    def _inflict(self, troubles: Troubles) -> None:
        for fault, board, seconds in troubles:
            if seconds is None:
                self.boards.strike(fault, board)
            elif self.boards.pending < _MOST_PENDING:
                self.boards.schedule(fault, board, seconds)
            else:
                continue
            self.counts[fault] += 1

    @contextmanager
    def _call(
        self, name: str, troubles: Troubles, needs_one_of: list[str] | None = None
    ) -> Iterator[list[warnings.WarningMessage]]:
        """Run a call under these faults, within the timeout, and yield its warnings.

        Work that only certain boards can do may raise `BoardError` if none of them was there.
        """
        self.counts[name] += 1
        self._inflict(troubles)
        self._was_online = self._online()
        with self.boards.call(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                yield caught
            except dotswarm.BoardError:
                if needs_one_of is None or self._due() & set(needs_one_of):
                    raise
        for one in caught:
            if isinstance(one.message, dotswarm.WrongAnswerWarning):
                truth = self.boards.truths[one.message.board.name]
                assert truth.lies or truth.restarted_at >= self.boards.began_at

    def _due(self) -> set[str]:
        """Return the boards that had to take part in the last call.

        A call does not wait for a board that was offline, and whose return it may not have heard.
        """
        return self.boards.steady() & self._was_online

    def _online(self) -> set[str]:
        return {board.name for board in self.fleet.boards if board.online}

    def _struck(self) -> set[str]:
        truths, began_at = self.boards.truths.items(), self.boards.began_at
        return {name for name, own in truths if own.changed_at >= began_at}

    def _all_are_honest(self, troubles: Troubles) -> bool:
        """Say whether no board lies or is about to. Embeddings cannot be checked for that."""
        lies = any(truth.lies for truth in self.boards.truths.values())
        return not (lies or self.boards.pending or any(fault == "lie" for fault, *_ in troubles))

    def _allowed(self, mode: str) -> str:
        return "gather" if self.link == "uart" else mode


def run_machine(seed: int, runs: int, shrinks: bool = True) -> None:
    """Make this many runs, which follow from `seed`. Raise with the steps of one that fails."""
    phases = [hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if shrinks else [])]
    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=_STEPS,
        phases=phases,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    seeded = hypothesis.seed(seed)(FleetMachine)
    run_state_machine_as_test(seeded, settings=settings)


def _has_parity(A: dotswarm.CodedMatrix) -> bool:
    return not A._repairer.placement.layout.bands[0].plan.is_plain().all()


@cache
def _signal_file(boards: int) -> tuple[tempfile.TemporaryDirectory[str], Path]:
    """Write a constant signal for the boards' sensors. The folder lasts as long as the cache."""
    folder = tempfile.TemporaryDirectory()
    np.save(path := Path(folder.name, "signal.npy"), np.full((4000, boards), 7, np.float32))
    return folder, path


def _small_classifier() -> dotswarm.FusionClassifier:
    return dotswarm.FusionClassifier(4, hidden=(4,), head=(), steps=2)


@cache
def _fusion_model() -> tuple[dict[str, Any], list[int], dotswarm.FusionClassifier]:
    rng, labels = np.random.default_rng(0), [0, 1] * 3
    views = {f"b{number}": rng.normal(size=(6, 2)) for number in range(_VIEWS)}
    return views, labels, _small_classifier().fit(views, labels)
