"""Training as in FedOCS: each board learns its own encoder from one broadcast gradient.

Samples are placed once. After that, only keys go up and gradients down.
"""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dotswarm._common.errors import InputError
from dotswarm._common.progress import progress
from dotswarm._compression import blocks
from dotswarm._core.requests import Request
from dotswarm._core.roster import BoardState
from dotswarm._nn.layers import EMBEDDING_STEPS, FINE_STEPS, MAX_INPUTS, IntegerEncoder, Layer
from dotswarm._nn.network import Gradients, Network
from dotswarm._nn.training import BATCH, AdamW, TrainingOptions
from dotswarm._numeric.arrays import Ints, Mask, Singles
from dotswarm._pooling.board_group import BoardGroup, check_room, padded
from dotswarm_protocol import encoders, messages, offers

_HEADROOM = 4  # A weight may grow to 4 to 8 times the spread with which its layer starts.
_RATE = 0.01  # Of plain gradient descent, for each sample.


class FleetTraining:
    """Trains a network with each encoder on its board, and the head on the host."""

    def __init__(
        self,
        group: BoardGroup,
        network: Network,
        views: list[NDArray[np.int16]],
        targets: Singles,
        link: Callable[[Singles], Singles],
        options: TrainingOptions,
        weights: Singles,
    ) -> None:
        """Take the boards, and then what `dotswarm._nn.training.train` takes."""
        self._group, self._network, self._options = group, network, options
        self._views, self._targets, self._link, self._weights = views, targets, link, weights
        self._encoders = [IntegerEncoder(layers, _HEADROOM) for layers in network.encoders]

    def run(self, rng: np.random.Generator) -> list[str | int]:
        """Train the network in place, and return the boards that were lost.

        The encoder of a lost board becomes all zeros, so that its view never wins a feature.
        If a board restarts, the training begins again.
        """
        head = deepcopy(self._network.head)

        def attempt() -> list[str | int]:
            self._network.head[:] = deepcopy(head)
            return self._train(deepcopy(rng))

        return self._group.despite_restarts(attempt)

    def _train(self, rng: np.random.Generator) -> list[str | int]:
        group, views, order = self._group, self._views, rng.permutation(len(self._targets))
        with group:
            with group.session.turn():
                group.require_boards(range(len(views)), "trainer")
                blobs = {b: self._encoders[view].as_bytes() for b, view in group.views.items()}
                sizes = {board: len(blob) for board, blob in blobs.items()}
                samples = {
                    b: views[n][order].astype("<i2").tobytes() for b, n in group.views.items()
                }
                for board in blobs:
                    self._check_room(board, 2 * padded(sizes[board]) + len(samples[board]))
                contents: dict[str, Mapping[BoardState, bytes | int]]
                contents = {"encoder": blobs, "samples": samples, "low_bytes": sizes}
                handles = {name: group.upload(own) for name, own in contents.items()}
            shards = {name: handle.shard for name, handle in handles.items()}
            with group.session.turn():
                self._teach(shards, order, rng)
                learnt = group.download(group.attendance, handles["encoder"], sizes)
            trained = {group.views[board]: learnt[board] for board in group.attendance.present()}
        for view, layers in enumerate(self._network.encoders):
            if view in trained:
                layers[:] = self._encoders[view].layers_from(trained[view])
            else:
                layers[:] = [Layer(0 * layer.weights, 0 * layer.bias) for layer in layers]
        return [name for view, name in enumerate(group.names) if view not in trained]

    def _check_room(self, board: BoardState, needed: int) -> None:
        view = self._group.views[board]
        layers = self._network.encoders[view]
        values = layers[0].weights.shape[1] + sum(len(layer.bias) for layer in layers)
        if values > MAX_INPUTS:
            raise InputError(
                f"View {view}'s inputs and units come to {values:,}, and a board trains "
                f"{MAX_INPUTS:,} at most. Choose smaller hidden sizes, or train on the host."
            )
        what = f"Training view {view}, with its samples,"
        check_room(board, needed, what, "Choose fewer samples or smaller hidden sizes")

    def _teach(self, shards: dict[str, int], order: Ints, rng: np.random.Generator) -> None:
        """Run the steps: pool a batch's embeddings, update the head, and broadcast the gradient."""
        group, options, optimizer = self._group, self._options, AdamW(self._network.head)
        held, units = len(order), self._encoders[0].units
        count = min(BATCH, offers.MAX_FEATURES // units)
        noise = round(options.noise * math.sqrt(3) * FINE_STEPS)  # Uniform, of the same variance.
        with progress("Training", options.steps) as advance:
            for step in range(1, options.steps + 1):
                first, stride, seed = map(int, rng.integers([held, held, 0x10000]))
                stride = stride if math.gcd(stride, held) == 1 else 1
                rows = order[(first + stride * np.arange(count)) % held]
                present = options.draw_present(len(group.names), rows, rng)
                batch = shards | {"held": held, "first": first, "stride": stride, "count": count}
                source = partial(self._request, batch | {"noise": noise}, seed, present)
                spec = group.round_spec(count * units)
                one = group.pooler.compute_and_pool(group.attendance, source, spec)

                found: Gradients = {}
                pooled = one.best.reshape(count, units).astype(np.float32) / EMBEDDING_STEPS
                outputs, backward = self._network.decide(pooled, found)
                errors = (self._link(outputs) - self._targets[rows]) * self._weights[rows, None]
                gradient = backward(errors / np.float32(count)) * count
                optimizer.update(found, options.pace(step))
                deltas = gradient.ravel() * _RATE * options.pace(step)
                self._broadcast(one.data, one.best, deltas, rng)
                advance(1)

    def _request(
        self,
        batch: dict[str, int],
        seed: int,
        present: Mask,
        board: BoardState,
        data: int,
        frame_bytes: int,
    ) -> list[Request]:
        view = self._group.views[board]
        left_out = np.packbits(~present[view], bitorder="little").tobytes()
        own_seed = seed + view * 40503 & 0xFFFF
        fields = {"data": data, "rank": board.number, "frame_bytes": frame_bytes, "seed": own_seed}
        return [Request(encoders.TRAIN, left_out, **fields, **batch)]

    def _broadcast(self, data: int, best: Ints, step: Singles, rng: np.random.Generator) -> None:
        """Broadcast the pooled features' gradient. A board that misses a frame learns less.

        Lost frames are not sent again.
        """
        deltas = step * 2.0**encoders.DELTA_BITS
        most_shift = (encoders.MAX_DELTA // 127).bit_length() - 1
        shift = min(int(np.abs(deltas).max() / 127).bit_length(), most_shift)
        # Rounding at random keeps small gradients, on average.
        rounded = np.clip(np.floor(deltas / 2**shift + rng.random(len(deltas))), -127, 127)
        session, wholes = self._group.session, rounded.astype(np.int64)
        master, present = session.master, self._group.attendance.present()
        room = messages.tail_room(encoders.GRADIENT, master.frame_bytes(present))
        first, count = 0, len(wholes)
        while first < len(wholes):
            own = slice(first, first + count)
            tail = best[own].astype(np.uint8).tobytes() + blocks.pack(wholes[own])
            if len(tail) > room:
                count = len(wholes[own]) * room // len(tail) * 15 // 16
                continue
            fields = {"data": data, "first": first, "count": len(wholes[own]), "shift": shift}
            session.backend.post(partial(master.send, None, encoders.GRADIENT, tail, **fields))
            first += count
