"""Runs encoders on their boards, on samples from the host, and pools what they give."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dotswarm._core.requests import Request
from dotswarm._core.roster import BoardState
from dotswarm._nn.layers import IntegerEncoder
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._pooling.board_group import BoardGroup, padded
from dotswarm._pooling.pooler import Part
from dotswarm_protocol import encoders, offers


@dataclass(frozen=True)
class EncoderInput:
    """One view's work."""

    encoder: IntegerEncoder
    samples: NDArray[np.int16]


def encode_on_fleet(group: BoardGroup, inputs: dict[int, EncoderInput]) -> tuple[Ints, Mask]:
    """`inputs` are by the number of their view. It returns as `BoardGroup.embeddings`."""
    group.require_boards(list(inputs), "encoder")
    blobs = {board: inputs[view].encoder.as_bytes() for board, view in group.views.items()}
    samples = {board: inputs[view].samples.astype("<i2") for board, view in group.views.items()}
    room = min(_room(group, board, len(blobs[board]), samples[board][0].nbytes) for board in blobs)
    own_input = next(iter(inputs.values()))
    count, units = len(own_input.samples), own_input.encoder.units
    batch, results = offers.MAX_FEATURES // units, []
    with group:
        models = group.upload(blobs)
        group.backend.loaded()
        for start in range(0, count, room):
            end = min(start + room, count)
            chunk = group.upload(
                {board: own[start:end].tobytes() for board, own in samples.items()}
            )
            for first in range(start, end, batch):
                rows = min(batch, end - first)
                source = partial(_request, (models.shard, chunk.shard, first - start, rows))
                _, one = group.pooler.compute(
                    group.present, Part(group.round_spec(rows * units), source)
                )
                results.append(group.embeddings(one, units))
            chunk.close()
    embeddings, present = (np.concatenate(parts, axis=1) for parts in zip(*results, strict=True))
    return embeddings, present


def _room(group: BoardGroup, board: BoardState, encoder: int, sample: int) -> int:
    """Return how many samples fit beside the encoder."""
    what = f"View {group.views[board]}'s encoder, with one sample,"
    left = group.check_room(board, padded(encoder) + sample, what, "Choose smaller hidden sizes")
    return 1 + left // sample


def _request(
    fields: tuple[int, ...], board: BoardState, data: int, frame_bytes: int
) -> list[Request]:
    return [Request(encoders.ENCODE, (data, board.number, frame_bytes, *fields))]
