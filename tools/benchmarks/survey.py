"""How long a survey takes beside a running inference, on MicroPython processes."""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import dotswarm
from dotswarm._sensing.sampling import Sampling

from .targets import Targets

_BOARDS, _CHANNELS, _WINDOWS = 4, 3, 6
_SAMPLING = Sampling(rate=100, window=100, bands=8)  # The defaults of `dotswarm record`.


def _model(rng: np.random.Generator) -> dotswarm.FusionClassifier:
    inputs = _CHANNELS * _SAMPLING.features
    views = {f"b{number}": rng.normal(size=(20, inputs)) for number in range(_BOARDS)}
    model = dotswarm.FusionClassifier(steps=2).fit(views, ["a", "b"] * 10)
    model.sampling_ = _SAMPLING
    return model


def measure() -> list[float]:
    """Return the seconds of each survey that a second thread makes, at random times, in `infer`."""
    rng, ended = np.random.default_rng(0), threading.Event()
    seconds: list[float] = []

    def survey() -> None:
        while not ended.wait(rng.uniform(0, 0.1)):
            start = time.perf_counter()
            assert all(board.online for board in fleet.survey())
            seconds.append(time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder, "signal.npy"), _model(rng)
        np.save(path, rng.normal(size=(_WINDOWS * _SAMPLING.window, _BOARDS * _CHANNELS)))
        url = f"micropython://?boards={_BOARDS}&replay={path}"
        with dotswarm.connect(url) as fleet, ThreadPoolExecutor(1) as thread:
            surveying = thread.submit(survey)
            try:
                assert [one.missing for one in model.infer(fleet)] == [[]] * _WINDOWS
            finally:
                ended.set()
            surveying.result()
    return seconds


def main() -> None:
    """Print the surveys' times as shares of a window, and hold the 95th percentile to a tenth."""
    shares, targets = np.array(measure()) / _SAMPLING.seconds, Targets()
    median, most = np.percentile(shares, [50, 95])
    print(f"{len(shares)} surveys during infer, in windows of {_SAMPLING.seconds:g} s")
    print(f"median {median:.3f}, 95th percentile {most:.3f} {targets.at_most(most, 0.1)}", end="")
    print(f", worst {shares.max():.3f}")
    targets.exit()


if __name__ == "__main__":
    main()
