"""Short pieces of every kind of a board's work, to which the emulator's costs are fitted."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlencode

import numpy as np
import scipy.sparse

import dotswarm
from dotswarm import Fleet
from dotswarm._algorithms.gradients.coded import CodedGradient
from dotswarm._algorithms.gradients.samples import FixedPointSamples
from dotswarm._sensing.feature_stream import feature_stream
from dotswarm._sensing.sampling import Sampling

Work: TypeAlias = Callable[[], object]

HOP_SECONDS = 0.5  # Longer than a rest, so that boards do not work ahead during one.
_LINKS = "wifi", "espnow", "uart"
_FREE_WITH_MORE_ROLES = 110_000


@dataclass(frozen=True)
class Scenario:
    """A fleet's options, and a function that sets the fleet up and returns the work to repeat."""

    prepare: "partial[Work]"
    options: dict[str, Any] = field(default_factory=dict)
    repeats: int = 3

    @property
    def name(self) -> str:
        """The kind of work, its sizes and the options."""
        options = {key: value for key, value in self.options.items() if key != "replay"}
        return f"{self.prepare.func.__name__}{self.prepare.args} {urlencode(options)}"

    def url(self, scheme: str) -> str:
        """Return the URL of this scenario's fleet, as an emulator or as rv32."""
        return fleet_url(scheme, {"boards": 1, "flash": 0} | self.options)


def fleet_url(scheme: str, options: dict[str, Any]) -> str:
    """Return the URL of boards as `flash` sets them up, with any further `roles` in the options.

    On rv32:// the arena takes all the room there is, which leaves the heap as tight as a real
    board's. The emulator's boards get the same capacity.
    """
    extra = options.get("roles")
    roles = ",".join(filter(None, ["storage,products,encoder", extra]))
    query = urlencode({"key": "on"} | options | {"roles": roles})
    chip = f"rv32://?{query}" + (f"&free={_FREE_WITH_MORE_ROLES}" if extra else "")
    return chip if scheme == "rv32" else f"emulator://?{query}&ram={_capacity(chip)}"


@cache
def _capacity(url: str) -> int:
    with dotswarm.connect(url) as fleet:
        return int(fleet.boards[0].capacity)


def _integers(*shape: int, top: int = 128) -> Any:
    return np.random.default_rng(0).integers(-top, top, shape)


def survey(fleet: Fleet) -> Work:
    """Ask the boards to describe themselves."""
    return fleet.survey


def load(rows: int, fleet: Fleet) -> Work:
    """Load a matrix that the boards have not seen, and free it."""
    rng = np.random.default_rng(0)
    return lambda: fleet.load(rng.integers(-128, 128, (rows, 128)), "uncoded").close()


def multiply(rows: int, columns: int, batch: int, top: int, order: str, fleet: Fleet) -> Work:
    """Multiply a dense matrix, whose entries are below `top` in size."""
    A = fleet.load(_integers(rows, columns, top=top), "uncoded")
    return partial(A.compute, _integers(columns, batch), order=order)


def multiply_sparse(rows: int, columns: int, density: float, fleet: Fleet) -> Work:
    """Multiply a sparse matrix."""
    kept = np.random.default_rng(1).random((rows, columns)) < density
    A = fleet.load(scipy.sparse.csr_array(_integers(rows, columns) * kept), "uncoded")
    return partial(A.compute, _integers(columns))


def shuffle(rows: int, columns: int, fleet: Fleet) -> Work:
    """Shuffle a coded matrix."""
    return fleet.load(_integers(rows, columns)).shuffle


def gradient(samples: int, features: int, fleet: Fleet) -> Work:
    """Compute a least-squares gradient."""
    X = np.random.default_rng(0).normal(size=(samples, features))
    coded = CodedGradient(fleet, FixedPointSamples(X, np.tanh(X[:, 0]), False, 8), "uncoded", False)
    return partial(coded, np.full(features + 1, 0.01), 0)


def pool(features: int, dtype: str, mode: str, fleet: Fleet) -> Work:
    """Pool random values."""
    rng, shape = np.random.default_rng(0), (len(fleet.boards), features)
    return lambda: fleet.pool((100 * rng.uniform(-1, 1, shape)).astype(dtype), mode)


def _model(
    fleet: Fleet, inputs: int, hidden: int, units: int, samples: int
) -> tuple[dotswarm.FusionClassifier, dict[str, Any], list[str]]:
    rng = np.random.default_rng(0)
    views = {board.name: rng.normal(size=(samples, inputs)) for board in fleet.boards}
    labels = ["ab"[number % 2] for number in range(samples)]
    model = dotswarm.FusionClassifier(units, hidden=(hidden,), head=(8,), steps=2)
    return model.fit(views, labels), views, labels


def encode(inputs: int, hidden: int, units: int, samples: int, fleet: Fleet) -> Work:
    """Run an encoder on samples from the host, and pool its outputs."""
    model, views, _ = _model(fleet, inputs, hidden, units, samples)
    return partial(model.transform, views, fleet)


def score(inputs: int, smoothing: int, samples: int, fleet: Fleet) -> Work:
    """Score samples from the host with a detector, and pool the scores."""
    views = list(np.random.default_rng(0).normal(size=(len(fleet.boards), samples, inputs)))
    return partial(dotswarm.AnomalyDetector(smoothing=smoothing).fit(views).predict, views, fleet)


def train(inputs: int, hidden: int, units: int, fleet: Fleet) -> Work:
    """Train an encoder for two steps."""
    model, views, labels = _model(fleet, inputs, hidden, units, 40)
    return partial(model.fit, views, labels, fleet)


def telemetry(window: int, error: float, fleet: Fleet) -> Work:
    """Sample a window, and send it compressed."""
    return partial(
        next, dotswarm.telemetry(fleet, rate=window / HOP_SECONDS, window=window, error=error)
    )


def record(window: int, bands: int, fleet: Fleet) -> Work:
    """Sample a window, and fetch its features."""

    def windows() -> Iterator[object]:
        with feature_stream(fleet, Sampling(window / HOP_SECONDS, window, bands), None) as (
            _,
            stream,
        ):
            yield from stream

    return partial(next, windows())


def infer(channels: int, window: int, bands: int, fleet: Fleet) -> Work:
    """Sample a window, encode its features, and pool them."""
    sampling = Sampling(window / HOP_SECONDS, window, bands)
    model = _model(fleet, channels * sampling.features, 64, 32, 8)[0]
    model.sampling_ = sampling
    return partial(next, model.infer(fleet))


def _on_each_link() -> Iterator[Scenario]:
    """Yield the scenarios that tell the links, the key and the bytes of a frame apart."""
    for link, key in product(_LINKS, ("on", "off")):
        options = {"link": link, "key": key}
        yield Scenario(partial(survey), options)
        for rows in (2, 30):
            yield Scenario(partial(load, rows), options)
        for shape in ((8, 16, 1), (120, 128, 1), (300, 8, 2), (4, 512, 4)):
            yield Scenario(partial(multiply, *shape, 128, "rows"), options, 10)
        for features in (8, 512):
            yield Scenario(partial(pool, features, "int8", "gather"), options, 5)
    for rows in (10, 30):
        yield Scenario(partial(load, rows), {"link": "uart", "ber": 1e-4})
        yield Scenario(
            partial(multiply, 10 * rows, 8, 2, 128, "rows"), {"link": "uart", "ber": 1e-4}
        )


def _products() -> Iterator[Scenario]:
    for shape in ((60, 256), (480, 32), (7, 2048), (1500, 8)):
        for batch in (1, 3, 4, 8):
            yield Scenario(partial(multiply, *shape, batch, 128, "rows"))
    yield Scenario(partial(multiply, 60, 128, 1, 2000, "rows"))
    for boards in (4, 8):
        yield Scenario(partial(multiply, 60 * boards, 128, 1, 128, "rows"), {"boards": boards}, 10)
    flash = {"flash": 1 << 20}
    for rows in (10, 40, 100):
        yield Scenario(partial(load, rows), flash)
    yield Scenario(partial(multiply, 500, 128, 1, 128, "rows"), flash)
    for size, order in product(
        ((1, 12, 1), (6, 24, 1), (20, 64, 1), (60, 128, 2)), ("columns", "random")
    ):
        yield Scenario(partial(multiply, *size, 128, order), {"roles": "slices"}, 2)
    for sizes in ((100, 100, 0.1), (400, 300, 0.01), (40, 1500, 0.04), (10, 40, 0.1)):
        yield Scenario(partial(multiply_sparse, *sizes), {"roles": "sparse"})
    for shape in ((40, 16), (80, 128), (200, 32), (24, 256)):
        yield Scenario(partial(shuffle, *shape), {"roles": "mixer", "boards": 4}, 2)
    # With this seed rv32:// misses no broadcast, so both fleets do the same work.
    relayed = {"link": "espnow", "boards": 3, "far": "1,2", "seed": 1}
    for size, role in product(((24, 16, 1), (300, 8, 2)), ("relay", "combiner")):
        yield Scenario(partial(multiply, *size, 128, "rows"), relayed | {"roles": role}, 5)
    for shape in ((20, 4), (500, 8), (100, 100), (20, 400)):
        yield Scenario(partial(gradient, *shape), {"roles": "gradients"})


def _pooling_and_fusion() -> Iterator[Scenario]:
    for features, dtype in ((32, "int8"), (1024, "int8"), (256, "int16"), (300, "float32")):
        yield Scenario(partial(pool, features, dtype, "gather"))
        for boards in (3, 6):
            options = {"link": "espnow", "boards": boards}
            yield Scenario(partial(pool, features, dtype, "overhear"), options, 2)
    for features, boards in product((8, 64, 512), (1, 3)):
        yield Scenario(
            partial(pool, features, "int8", "bitwise"), {"link": "espnow", "boards": boards}
        )
    for sizes in (
        (33, 64, 32, 2),
        (33, 64, 32, 40),
        (200, 16, 8, 20),
        (4, 128, 64, 30),
        (4, 4, 4, 99),
    ):
        yield Scenario(partial(encode, *sizes), repeats=2)
    for shape in ((2, 5, 60), (200, 5, 20)):
        yield Scenario(partial(score, *shape), {"roles": "alarms"}, 2)
    for layers in ((8, 8, 4), (60, 16, 8), (8, 48, 24), (30, 32, 4)):
        yield Scenario(partial(train, *layers), {"roles": "trainer"}, 1)


def _sensing(folder: Path) -> Iterator[Scenario]:
    for channels in (1, 3):
        path, times = folder / f"{channels}.npy", np.arange(4096)[:, None]
        np.save(path, np.sin(times) + np.random.default_rng(0).normal(0, 0.2, (4096, channels)))
        options = {"replay": path, "seed": channels}
        for window, error in ((16, 0.01), (200, 0.01), (400, 1e-5)):
            yield Scenario(partial(telemetry, window, error), options, 2)
        for window, bands in (
            (8, 0),
            (500, 0),
            (32, 2),
            (100, 8),
            (256, 64),
            (1024 // channels, 32),
        ):
            yield Scenario(partial(record, window, bands), options, 2)
        for window, bands in ((100, 8), (64, 24)):
            yield Scenario(partial(infer, channels, window, bands), options, 2)


@contextmanager
def scenarios() -> Iterator[list[Scenario]]:
    """Give every scenario. The files that they replay last as long as the block."""
    with tempfile.TemporaryDirectory() as folder:
        yield [*_on_each_link(), *_products(), *_pooling_and_fusion(), *_sensing(Path(folder))]
