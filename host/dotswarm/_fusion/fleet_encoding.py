"""Runs a fusion model's encoders on the boards, on the host's samples, and pools the results."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dotswarm._core.requests import Request
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._pooling.board_group import BoardGroup, check_room, padded
from dotswarm_protocol import encoders, offers


@dataclass(frozen=True)
class EncoderInput:
    """One view's encoder or watch as its shard, and the samples that it is to turn into keys."""

    encoder: bytes
    samples: NDArray[np.int16]


def encode_on_fleet(
    group: BoardGroup, inputs: dict[int, EncoderInput], role: str, units: int, width: int
) -> tuple[Ints, Mask]:
    """Have each board encode its view's samples, and pool the embeddings.

    `inputs` are by the number of their view. The boards need `role`, and make `units` keys of
    `width` bytes from a sample. The result is like that of `BoardGroup.embeddings`.
    """
    return group.despite_restarts(partial(_encode, group, inputs, role, units, width))


def _encode(
    group: BoardGroup, inputs: dict[int, EncoderInput], role: str, units: int, width: int
) -> tuple[Ints, Mask]:
    session = group.session
    with group:
        with session.turn():
            group.require_boards(list(inputs), role)
            blobs = {board: inputs[view].encoder for board, view in group.views.items()}
            samples = {b: inputs[view].samples.astype("<i2") for b, view in group.views.items()}
            for board, blob in blobs.items():
                _samples_that_fit(group, board, samples[board][0].nbytes, padded(len(blob)))
            models = group.upload(blobs)
        with session.turn():
            results = list(_encode_in_lots(group, models.shard, samples, units, width))
    embeddings, present = (np.concatenate(parts, axis=1) for parts in zip(*results, strict=True))
    return embeddings, present


def _encode_in_lots(
    group: BoardGroup,
    encoder: int,
    samples: dict[BoardState, NDArray[np.int16]],
    units: int,
    width: int,
) -> Iterator[tuple[Ints, Mask]]:
    """Upload as many samples at a time as fit, and yield the embeddings of each round."""
    present = group.attendance.present()
    lot = min(_samples_that_fit(group, board, samples[board][0].nbytes) for board in present)
    total, batch = len(samples[present[0]]), offers.MAX_FEATURES // units
    for start in range(0, total, lot):
        end = min(start + lot, total)
        handle = group.upload({board: own[start:end].tobytes() for board, own in samples.items()})
        for first in range(start, end, batch):
            count = min(batch, end - first)
            source = partial(
                _request, encoder=encoder, samples=handle.shard, first=first - start, count=count
            )
            spec = group.round_spec(count * units, width)
            yield group.embeddings(
                group.pooler.compute_and_pool(group.attendance, source, spec), units
            )
        handle.close()


def _samples_that_fit(group: BoardGroup, board: BoardState, sample: int, beside: int = 0) -> int:
    """Return how many samples of `sample` bytes fit on a board, or raise if none does.

    `beside` bytes of the board's free RAM are kept for something else.
    """
    what = f"View {group.views[board]}'s encoder, with one sample,"
    return 1 + check_room(board, beside + sample, what, "Choose smaller hidden sizes") // sample


def _request(board: BoardState, data: int, frame_bytes: int, **batch: int) -> list[Request]:
    fields = {"data": data, "rank": board.number, "frame_bytes": frame_bytes, **batch}
    return [Request(encoders.ENCODE, **fields)]
