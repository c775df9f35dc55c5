"""Section IV-A of FedOCS: recovering a clean digit from several boards' noisy views of it."""

from typing import TYPE_CHECKING

import numpy as np

from dotswarm._files.plots import new_figure
from dotswarm._fleet.connection import connect
from dotswarm._fusion.fitted import Fitted
from dotswarm._fusion.models import FusionRegressor
from dotswarm._fusion.scales import Scale
from dotswarm._nn.network import Network
from dotswarm._nn.training import TrainingOptions, train
from dotswarm._numeric.arrays import Array, Singles

from .data import Data
from .experiment import Outcome, Row, Setting, tracked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "FedOCS, Figure 2: digits from noisy views (encoders on emulated boards)"
_BOARDS, _NOISE, _EMBEDDING, _HIDDEN = 4, 2.0, 64, (512, 256, 128)
_FLEET = "emulator://?boards={}&link=ideal&ram=1000000"  # An encoder takes 580 kB.
_SIDE = 8  # Digits along a side of each sheet in the figure.


def prepare(data: Data) -> tuple[Array, Array]:
    """Read the MNIST digits and their labels."""
    return data.digits()


def run(setting: Setting) -> Outcome:
    """Compare denoising from one board, from max-pooled boards, and from the mean of raw views."""
    rng, images = setting.rng(), prepare(setting.data)[0]
    clean = rng.permutation(images.reshape(len(images), -1) / 255)
    test, known = np.split(clean, [_SIDE**2 if setting.quick else len(clean) // 5])
    noisy = list(test + rng.normal(0, _NOISE, (_BOARDS, *test.shape)))
    # By name: the views, their noise, and the values that a sample puts on the air.
    methods = {
        "1 board": (noisy[:1], _NOISE, _EMBEDDING),
        f"{_BOARDS} boards, max pooling": (noisy, _NOISE, _EMBEDDING),
        f"mean of {_BOARDS} raw views": (
            [np.mean(noisy, axis=0)],
            _NOISE / _BOARDS**0.5,
            _BOARDS * test.shape[1],
        ),
    }
    guesses = {"mean training digit": (np.broadcast_to(known.mean(axis=0), test.shape), 0)}
    for name in tracked("Models", list(methods)):
        views, noise, values = methods[name]
        model = _trained(setting, known, len(views), noise)
        with connect(_FLEET.format(len(views))) as fleet:
            guesses[name] = _sigmoid(model.predict(views, fleet)), values
    rows: list[Row] = [
        {"method": name, "nll": _nll(guess, test), "values_sent": values, "digits": len(test)}
        for name, (guess, values) in guesses.items()
    ]
    sheets = {"clean": test, f"one board's view, σ = {_NOISE:g}": noisy[0]} | {
        f"{row['method']}: NLL {row['nll']:.3f}": guesses[row["method"]][0] for row in rows
    }
    findings = [f"{row['method']}: negative log-likelihood {row['nll']:.3f}." for row in rows]
    return Outcome(rows, _draw(sheets), findings)


def _trained(setting: Setting, clean: Array, boards: int, noise: float) -> FusionRegressor:
    """Train a denoiser as `fit` would, but with fresh noise in every step and the paper's loss."""
    hidden, steps = ((32,), 300) if setting.quick else (_HIDDEN, 2000)
    rng, pixels = setting.rng(boards), clean.shape[1]
    scale = Scale(clean.mean(axis=0), np.full(pixels, noise))
    sizes = [*hidden, _EMBEDDING], [*hidden[::-1], pixels]
    network = Network.drawn([pixels] * boards, *sizes, "max", rng)
    inputs = ((clean - scale.centre) / noise).astype(np.float32)
    options = TrainingOptions(steps, dropout=0, noise=1)
    train(network, [inputs] * boards, clean.astype(np.float32), _sigmoid, options, rng)
    model, logits = FusionRegressor(), {"centre": [0] * pixels, "unit": [1] * pixels}
    model.fitted_ = Fitted(
        network=network,
        scales=[scale] * boards,
        names=None,
        columns=[None] * boards,
        meaning=logits,
    )
    return model


def _sigmoid(logits: Singles) -> Singles:
    chances: Singles = (1 + np.tanh(logits / 2)) / 2
    return chances


def _nll(guess: Array, truth: Array) -> float:
    """Return the cross-entropy a pixel, in nats."""
    guess = np.clip(guess, 1e-7, 1 - 1e-7)
    return float(-np.mean(truth * np.log(guess) + (1 - truth) * np.log1p(-guess)))


def _draw(sheets: dict[str, Array]) -> "Figure":
    figure = new_figure(11, 8.2)
    figure.suptitle(TITLE)
    for axes, (name, digits) in zip(figure.subplots(2, 3).flat, sheets.items(), strict=True):
        sheet = np.block([list(row) for row in digits[: _SIDE**2].reshape(_SIDE, _SIDE, 28, 28)])
        axes.imshow(sheet, cmap="gray", vmin=0, vmax=1)
        axes.set_title(name)
        axes.set_axis_off()
    return figure
