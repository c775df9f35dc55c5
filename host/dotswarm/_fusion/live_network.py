"""Runs a user's int8 network on each board's live features, and pools the boards' outputs."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from dotswarm._common.errors import BoardError, CapacityError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.requests import Request
from dotswarm._core.roster import BoardState
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._networks.boards.encoders import check_embeddings
from dotswarm._networks.boards.ends import from_floats, with_keys
from dotswarm._networks.boards.evaluation import Encoding, Installed
from dotswarm._networks.boards.installer import Installer
from dotswarm._networks.boards.program import compile_graph
from dotswarm._networks.graph import Int8
from dotswarm._networks.network import Network
from dotswarm._nn.training import softmax
from dotswarm._numeric.arrays import Array, Ints
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup
from dotswarm._pooling.keys import from_keys
from dotswarm._sensing.recordings import UNKNOWN, Recording, check_alike, check_label
from dotswarm._sensing.sampler import Sampler, Window, sensing_group
from dotswarm._sensing.sampling import Sampling
from dotswarm_protocol import sensing

from .events import each_once
from .predictions import Prediction, SensorFault
from .replay import Wiring

_MOST_FEATURES = 2**16  # A board's program numbers them in 16 bits.
_CHECKED_MACS = 2e9  # The host's work in scoring the recordings: a few seconds at most.
_MOST_CHECKED = 500


class LiveNetwork:
    """A network that was trained on recordings, with the sampling and the labels that those had."""

    def __init__(
        self,
        network: Network,
        head: Network | None,
        recordings: list[Recording],
        labels: Sequence[str] | None,
    ) -> None:
        """Without `labels`, the outputs stand for the recordings' labels, in sorted order."""
        check_alike(recordings, "Give the recordings that the network was trained on")
        check_embeddings([network], head)
        self._network, self._head, self._recordings = network, head, recordings
        self.labels = list(labels or sorted({one.label for one in recordings}))
        _check_labels(self.labels, (head or network).graph.output.size)
        self.wiring = _wiring(recordings)
        self.sampling, self._channels = self.wiring.sampling, self.wiring.widths[0]
        self._numbers = _feature_numbers(network.input_shape, self.sampling, self._channels)
        graph = from_floats(network.graph, self._channels * self.sampling.features, self._numbers)
        self._program = compile_graph(with_keys(graph))

    def score(self) -> tuple[int, int]:
        """Run some of the recorded windows on the host; return how many it gets right, of how many.

        That shows a wrong order of the labels or of the input's axes before any board is used.
        """
        windows = [(one.label, window) for one in self._recordings for window in one.windows]
        macs = sum(layer.macs for layer in self._network.graph.layers) * len(self.wiring.boards)
        count = min(len(windows), _MOST_CHECKED, 1 + int(_CHECKED_MACS / (1 + macs)))
        right = 0
        for n in np.linspace(0, len(windows) - 1, count).astype(int):
            label, window = windows[n]
            inputs = self._network.quantize(np.array([*window.values()])[:, self._numbers])
            odds = self._probabilities(self._network.predict(inputs).max(axis=0))
            right += self.labels[odds.argmax()] == label
        return right, count

    def infer(
        self, fleet: Fleet, mode: str, min_boards: int, min_confidence: float
    ) -> Generator[Prediction, None, None]:
        """Yield a prediction for each window, from all the boards that have a sensor."""
        session = session_of(fleet)
        names = sensing_group(session).names
        if min_boards not in range(1, len(names) + 1):
            raise InputError(
                f"The minimum of boards must be from 1 to the fleet's {len(names)}; "
                f"got {min_boards!r}."
            )
        if not 0 <= min_confidence <= 1:
            raise InputError(f"The minimum confidence must be from 0 to 1; got {min_confidence!r}.")
        installer = Installer(session, lambda b: self._program if b.name in names else None, True)

        def prepare(board: BoardState, channels: int) -> tuple[bytes, ...]:
            """Give the network its memory first, since a board's buffer takes what is left."""
            if channels != self._channels:
                raise BoardError(
                    f"Board {board} has {counted(channels, 'channel')}, and the network takes "
                    f"{self._channels}. Give it the sensor that the recordings had."
                )
            installer.require(board)
            return ()

        def predict(window: Window) -> Prediction:
            pooled, present = _pool(group, installer, sampler, window, self._network)
            prediction = _blank(window, [str(name) for name in names], present, self.sampling)
            if not present:
                return prediction
            odds = dict(zip(self.labels, self._probabilities(pooled).tolist(), strict=True))
            label = max(odds, key=odds.__getitem__)
            is_sure = len(present) >= min_boards and odds[label] >= min_confidence
            prediction = replace(prediction, confidence=odds[label], probabilities=odds)
            return replace(prediction, label=label) if is_sure else prediction

        with closing(installer), BoardGroup(session, names, mode) as group:
            sampler = Sampler(group, range(len(names)), self.sampling, prepare)
            events = {one.label for one in self._recordings if one.is_event}
            yield from each_once(sampler.windows(predict), events, self.sampling)

    def _probabilities(self, pooled: Int8) -> Array:
        """Return each label's probability, given the maxima of the boards' outputs."""
        last = self._head or self._network
        y = self._head.predict(pooled.reshape(1, *last.input_shape)) if self._head else pooled
        values = last.dequantize(y).ravel()
        # A softmax and a logistic always have this range. Other outputs are taken for logits.
        are_logits = (last.output_scale, last.output_zero_point) != (1 / 256, -128)
        if len(values) == 1:
            values = np.array([0 if are_logits else 1 - values[0], values[0]], np.float32)
        return softmax(values[None])[0] if are_logits else values


def _pool(
    group: BoardGroup, installer: Installer, sampler: Sampler, window: Window, network: Network
) -> tuple[Int8, list[str]]:
    """Run the network on each board's window. Return the maxima, and the boards that they cover."""

    def feed(own: Installed, job: int) -> list[Request]:
        return [own.feed_from(job, sampler.buffer_handle(own.board))]

    session, size = group.session, network.graph.output.size
    with suppress(BoardError):  # No board is left.
        ready = installer.ready() if window.ready else []
        installed = [own for own in ready if own.board in window.ready]
        attendance = Attendance(own.board for own in installed)
        session.run(encoding := Encoding(session.master, installed, feed))
        attendance.leave_out(encoding.failures)
        installer.note(encoding.failures)
        one = group.pooler.pool_held_keys(attendance, encoding.job, group.round_spec(size))
        pooled = from_keys(one.best, np.dtype(np.int8))
        return pooled, [board.name for board in attendance.present()]
    return np.zeros(size, np.int8), []


def _blank(window: Window, names: list[str], present: list[str], sampling: Sampling) -> Prediction:
    """Return a prediction of no label, which names the missing boards and the broken sensors."""
    missing, faulty = [name for name in names if name not in present], list(window.unreadable)
    faults = [SensorFault(name, None, "unreadable") for name in faulty]
    sample = window.number * sampling.hop
    return Prediction(window.time, UNKNOWN, 0, {}, missing, faulty, faults, sample=sample)


def _check_labels(labels: list[str], outputs: int) -> None:
    for label in labels:
        check_label(label)
    if len(labels) != max(outputs, 2) or len(set(labels)) < len(labels):
        raise InputError(
            f"The network has {counted(outputs, 'output')}, for the labels {listed(labels)}. Give "
            f"--labels {max(outputs, 2)} different ones, in the order of training, or give the "
            "--head that takes those outputs."
        )


def _wiring(recordings: list[Recording]) -> Wiring:
    """Return the recordings' boards, or raise unless all have the same count of channels."""
    widths = {name: count for one in recordings for name, count in one.channels.items()}
    columns = {name: own for one in recordings for name, own in one.columns.items()}
    if len(set(widths.values())) > 1:
        raise InputError(
            f"The recordings' boards have {listed(widths.values())} channels, and all of them "
            "would run one network. Record with boards that have the same sensor."
        )
    named = [columns.get(name) for name in widths]
    return Wiring(recordings[0].sampling, list(widths), list(widths.values()), named)


def _feature_numbers(shape: tuple[int, ...], sampling: Sampling, channels: int) -> Ints:
    """Return, in the shape of a network's input, the number of the feature that each value is."""
    frames, count = sampling.frames or 1, channels * sampling.features
    if count > _MOST_FEATURES:
        raise CapacityError(
            f"A window has {count:,} features, and a network takes {_MOST_FEATURES:,} at most. "
            "Record with fewer --frames or --bands."
        )
    image = np.arange(count).reshape(channels, frames, -1).transpose(1, 2, 0)
    bands = image[:, sensing.STATISTICS :]
    flat = [np.arange(count)] if frames > 1 or channels > 1 else []
    by_frame = [one.reshape(frames, -1) for one in (bands, image)] if frames > 1 else []
    for numbers in bands, image, *flat, *by_frame:
        if numbers.squeeze().shape == tuple(side for side in shape if side > 1):
            return numbers.reshape(shape)
    raise InputError(
        f"The network takes {shape}. With {sampling} and {counted(channels, 'channel')}, a board "
        f"has its bands as {bands.shape}, all its features as {image.shape}, or those in the "
        f"recordings' order as ({count},). Give the recordings that it was trained on."
    )
