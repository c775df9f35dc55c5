"""Every version of pooling's kernels against the plain one, and that against NumPy."""

import struct
from array import array

import numpy as np
import pytest

from dotswarm_node.kernels import portable_pooling
from dotswarm_protocol import offer_tails, offers
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython


def results():
    return array("I", [7, 7, 7])


def bits(flags):
    return bytearray(np.packbits(flags, bitorder="little"))


def draw_keys(rng, count, width):
    top = 256**width - 1
    extremes = rng.choice([0, 1, top // 2, top // 2 + 1, top - 1, top], count)
    keys = np.where(rng.random(count) < 0.5, extremes, rng.integers(0, top, count))
    return keys.astype(f"<u{width}")


def make_cases():
    """Yield two boards' keys, and some of the features."""
    rng = np.random.default_rng(0)
    for width in offers.KEY_WIDTHS:
        for count, share in ((1, 0), (1, 1), (13, 0.5), (77, 1), (300, 0.02), (1024, 0.3)):
            keys = draw_keys(rng, count, width), draw_keys(rng, count, width)
            yield *keys, rng.random(count) < share


def offer_call(keys, chosen, first, room):
    out, numbers = bytearray(b"\xff" * (3 + room)), (3, room, first, len(keys), keys.itemsize)
    return "offer", bytearray(keys), bits(chosen), out, results(), *numbers


def overhear_call(keys, tail, first, end, form, wins_ties=0):
    numbers = len(tail), first, end, form, keys.itemsize, wins_ties
    return "overhear", bytearray(keys), bytearray(tail), bits([1] * len(keys)), results(), *numbers


def scan_call(keys, chosen, shift):
    sets = bits(chosen), bits([0] * len(keys))
    return "scan", bytearray(keys), *sets, results(), len(keys), keys.itemsize, shift


def activate_call(sums, biases, shifts, keys_at, top):
    arena = b"\0" + b"".join(struct.pack("<iB", *unit) for unit in zip(biases, shifts))
    buffers = array("i", sums), array("i", [9] * (2 + len(sums))), bytearray(3 + len(sums))
    return "activate", bytearray(arena), *buffers, 1, 2, keys_at, len(sums), top


def run(name, *arguments):
    getattr(portable_pooling, name)(*arguments)
    return arguments


def offered(keys, chosen, first, room):
    """Return an offer's tail, first feature, end and form."""
    _, _, out, (end, form, size), *_ = run(*offer_call(keys, chosen, first, room))
    return out[3 : 3 + size], first, end, form


CASES = list(make_cases())
WORDS = [-(2**31), -(2**29), -1, 0, 1, 700, 2**29, 2**31 - 1]
UNITS = np.array([(s, b, shift) for s in WORDS for b in WORDS for shift in (0, 2, 24, 31, 32, 255)])
MALFORMED = [
    (b"123", 0, 4, 0),
    (b"12345", 0, 4, 0),
    (b"", 0, 4, 1),
    (b"\3a", 0, 4, 1),
    (b"\1ab", 0, 4, 1),
    (b"", 40, 4, 1),
    (b"\1", 0, 4, 2),
    (b"\1\0\4\0ab", 0, 4, 2),
    (b"\0\0a", 1, 4, 2),
    (b"\1\0ab", 0, 4, 2),
    (b"\1\0\2\0a", 0, 4, 2),
    (b"", 0, 0, 3),
]


def make_calls():
    for own, theirs, chosen in CASES:
        for first, room, wins_ties in ((0, 1400, 0), (len(own) // 3, 23, 1)):
            yield offer_call(theirs, chosen, first, room)
            yield overhear_call(own, *offered(theirs, chosen, first, room), wins_ties)
            yield scan_call(own, chosen, wins_ties * (8 * own.itemsize - 1))
    backwards = [(b"", 5, 4, form) for form in range(3)]
    for offer in MALFORMED + backwards:
        yield overhear_call(np.zeros(4, "u1"), *offer)
    for keys_at, top in ((-1, 65535), (3, 255), (0, 0)):
        yield activate_call(*UNITS.T.tolist(), keys_at, top)


CALLS = list(make_calls())
EXPECTED = under_cpython(portable_pooling, CALLS)


@pytest.mark.parametrize("wins_ties", [0, 1])
def test_an_overheard_offer_takes_the_features_where_it_is_better(wins_ties):
    forms = set()
    for own, theirs, chosen in CASES:
        offer = offered(theirs, chosen, 0, 5000)
        _, _, unbeaten, found, *_ = run(*overhear_call(own, *offer, wins_ties))
        assert unbeaten == bits(~(chosen & (theirs >= own if wins_ties else theirs > own)))
        assert found[:2].tolist() == [1, theirs[chosen].max(initial=0)]
        forms.add(offer[-1])
    assert forms == {offers.ALL, offers.BITMAP, offers.LIST}


def test_an_offer_stops_at_the_last_feature_that_fits():
    for _, keys, chosen in CASES:
        tail, _, end, _ = offered(keys, chosen, 0, 23)
        longer, _ = offer_tails.shortest(end + 1, chosen[: end + 1].sum(), keys.itemsize)
        assert len(tail) <= 23
        assert end == len(keys) or longer > 23


@pytest.mark.parametrize("offer", MALFORMED)
def test_a_malformed_offer_takes_nothing(offer):
    _, _, unbeaten, found, *_ = run(*overhear_call(np.zeros(4, "u1"), *offer))
    assert (unbeaten, found[0]) == (b"\x0f", 0)


def test_a_scan_finds_the_chosen_keys_extremes_and_bits():
    for keys, _, chosen in CASES:
        _, _, ones, found, *_ = run(*scan_call(keys, chosen, 7))
        picked = keys[chosen].astype(np.int64)
        assert ones == bits(chosen & (keys & 128 > 0))
        assert list(found) == [len(picked), picked.max(initial=0), picked.min(initial=2**32 - 1)]


def test_an_output_is_its_biased_sum_shifted_and_clipped():
    sums, biases, shifts = UNITS.T
    _, _, vectors, keys, *_ = run(*activate_call(*UNITS.T.tolist(), 3, 255))
    expected = np.clip(sums + biases >> np.minimum(shifts, 63), 0, 255).tolist()
    assert vectors[2:].tolist() == list(keys[3:]) == expected


def test_viper_under_micropython(micropython, tmp_path):
    assert under_micropython(micropython, tmp_path, "viper_pooling", CALLS) == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip(arch):
    assert on_chip(arch, "viper_pooling", CALLS) == EXPECTED
