from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dotswarm_protocol import offer_tails
from dotswarm_protocol.frames import FrameError


@given(
    st.integers(1, 1024),
    st.sampled_from([0, 0.02, 0.3, 1]),
    st.sampled_from([1, 2, 4]),
    st.integers(10, 1400),
    st.randoms(use_true_random=False).map(lambda rng: rng.getrandbits(32)),
)
def test_the_chosen_keys_read_back_however_the_frames_are_cut(features, share, width, room, salt):
    keys = array("I", [(salt + 2654435761 * f) % 256**width for f in range(features)])
    chosen = [(salt + f * 7919) % 101 < 101 * share for f in range(features)]
    data = b"".join(key.to_bytes(width, "little") for key in keys)
    bits = np.packbits(chosen, bitorder="little").tobytes()
    first, pairs = 0, []
    while first < features:
        out = memoryview(bytearray(b"\xff" * room))
        end, form, size = offer_tails.write(out, data, width, bits, first, features)
        assert size <= (end - first) * width  # Never more than sending every key.
        pairs += offer_tails.read(out[:size], width, first, end, form)
        first = end
    assert pairs == [(f, keys[f]) for f in range(features) if chosen[f]]


@pytest.mark.parametrize(
    ("form", "tail"),
    [(0, b"123"), (1, b""), (1, b"\3a"), (2, b"\x09\0a"), (2, b"\1\0ab"), (3, b"")],
)
def test_a_malformed_tail_yields_nothing(form, tail):
    with pytest.raises(FrameError):
        next(offer_tails.read(memoryview(tail), 1, 0, 4, form))
