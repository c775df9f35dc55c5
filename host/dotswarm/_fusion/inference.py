"""Runs encoders on their boards, on samples from the host, and pools what they give."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dotswarm._core.requests import Request
from dotswarm._core.roster import Member
from dotswarm._nn.layers import IntegerEncoder
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._pooling.board_group import Crew, padded
from dotswarm._pooling.pooler import Part
from dotswarm_protocol import encoders, offers


@dataclass(frozen=True)
class Duty:
    """One view's work."""

    encoder: IntegerEncoder
    samples: NDArray[np.int16]


def encode_on_fleet(crew: Crew, duties: dict[int, Duty]) -> tuple[Ints, Mask]:
    """`duties` are by the number of their view. The result is as that of `Crew.embeddings`."""
    crew.muster(list(duties), "encoder")
    blobs = {member: duties[view].encoder.as_bytes() for member, view in crew.views.items()}
    samples = {member: duties[view].samples.astype("<i2") for member, view in crew.views.items()}
    room = min(
        _room(crew, member, len(blobs[member]), samples[member][0].nbytes) for member in blobs
    )
    duty = next(iter(duties.values()))
    count, units = len(duty.samples), duty.encoder.units
    batch, results = offers.MAX_FEATURES // units, []
    with crew:
        models = crew.place(blobs)
        crew.backend.loaded()
        for start in range(0, count, room):
            end = min(start + room, count)
            chunk = crew.place(
                {member: own[start:end].tobytes() for member, own in samples.items()}
            )
            for first in range(start, end, batch):
                rows = min(batch, end - first)
                source = partial(_request, (models.shard, chunk.shard, first - start, rows))
                _, one = crew.pooler.compute(crew.present, Part(crew.contest(rows * units), source))
                results.append(crew.embeddings(one, units))
            chunk.close()
    embeddings, present = (np.concatenate(parts, axis=1) for parts in zip(*results, strict=True))
    return embeddings, present


def _room(crew: Crew, member: Member, encoder: int, sample: int) -> int:
    """Return how many samples fit beside the encoder."""
    what = f"View {crew.views[member]}'s encoder, with one sample,"
    left = crew.room(member, padded(encoder) + sample, what, "Choose smaller hidden sizes")
    return 1 + left // sample


def _request(fields: tuple[int, ...], member: Member, data: int, frame_bytes: int) -> list[Request]:
    return [Request(encoders.ENCODE, (data, member.board.number, frame_bytes, *fields))]
