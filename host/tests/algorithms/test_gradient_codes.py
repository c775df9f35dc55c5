"""Codes that give only the gradients' sum: fractional and cyclic repetition, and a user's own."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model

import dotswarm
from dotswarm import codes
from dotswarm._coding.decoder import Decoder
from dotswarm._coding.sums import plan_for_sums

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 5)) * [1, 10, 0.1, 1, 1]
Y = X @ [1, -0.2, 5, 3, 0.5] + RNG.normal(size=200)
KINDS = [codes.FractionalRepetition, codes.CyclicRepetition]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("boards", "stragglers"), [(1, 0), (3, 2), (6, 2), (7, 1), (8, 3), (19, 2)]
)
def test_any_boards_but_the_stragglers_give_the_sum(kind, boards, stragglers):
    code = kind(stragglers)
    blocks, room = code.blocks_for(boards), codes.Room(np.full(boards, 1), 1, 1)
    plan = plan_for_sums(code, code.groups(blocks, room, RNG), blocks, boards)
    gradients = RNG.integers(-999, 999, (blocks, 2))
    coded = plan.encode(gradients)

    def decoder_without(dead):
        decoder, rows = Decoder(plan, 2), np.flatnonzero(~np.isin(plan.holders, dead))
        decoder.add(rows, coded[rows])
        return decoder

    for dead in combinations(range(boards), stragglers):
        decoder = decoder_without(dead)
        assert decoder.complete()
        np.testing.assert_array_equal(decoder.evidence().solve()[0].sum(0), gradients.sum(0))
    assert stragglers + 1 <= plan.load < stragglers + 2
    assert not decoder_without(range(boards - stragglers - 1, boards)).complete()


@pytest.mark.parametrize("code", ["fractional", "cyclic"])
@pytest.mark.parametrize("dead", ["0,1", "2,3", "1,5"])
def test_ridge_on_six_boards_with_two_dead_has_scikit_learns_weights(code, dead):
    ours = dotswarm.Ridge(code=code, fleet=f"emulator://?boards=6&dead={dead}").fit(X, Y)
    np.testing.assert_allclose(ours.coef_, linear_model.Ridge().fit(X, Y).coef_, rtol=1e-3)
    assert ours.elapsed_ < 9  # It never waited for them.


@pytest.mark.parametrize("code", ["fractional", "cyclic:stragglers=1"])
@pytest.mark.parametrize("options", ["dead=0,1,2,3", "link=espnow&loss=0.1"])
def test_a_fit_outlasts_more_deaths_than_its_code_and_lost_frames(code, options):
    ours = dotswarm.LogisticRegression(code=code, fleet=f"emulator://?boards=6&{options}")
    theirs = linear_model.LogisticRegression(tol=1e-9).fit(X, Y > 0)
    np.testing.assert_allclose(ours.fit(X, Y > 0).coef_, theirs.coef_, atol=0.01)


def own_code(generator):
    class Own(codes.Code):
        def groups(self, rows, room, rng):
            return [codes.Group(np.arange(3), generator, np.arange(3), np.zeros(3))]

    return Own()


# The example of Tandon and others, doubled; then with its first row too wide for a board.
@pytest.mark.parametrize("factor", [1, 10**6 + 3])
@pytest.mark.parametrize("weights", [None, 1 + np.arange(200) % 2])
def test_a_users_code_needs_no_full_rank(factor, weights):
    code = own_code([[factor, 2 * factor, 0], [0, 2, -2], [1, 0, 2]])
    ours = dotswarm.Ridge(code=code, fleet="emulator://?boards=3&dead=1")
    theirs = linear_model.Ridge().fit(X, Y, sample_weight=weights)
    np.testing.assert_allclose(ours.fit(X, Y, sample_weight=weights).coef_, theirs.coef_, rtol=2e-3)
    assert ours.elapsed_ < 9


@pytest.mark.parametrize("shape", [(200, 8, 0.3), (60, 3000, 0.02)])
def test_sparse_samples_take_a_gradient_code(shape):
    rng = np.random.default_rng(0)
    sparse = scipy.sparse.random_array(shape[:2], density=shape[2], rng=rng, format="csr")
    y = rng.normal(size=shape[0])
    ours = dotswarm.Ridge(code="fractional", fleet="emulator://?boards=6&dead=1,2").fit(sparse, y)
    theirs = linear_model.Ridge().fit(sparse.toarray(), y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=5e-4)
    assert ours.elapsed_ < 9


def test_a_code_that_gives_no_sum_or_no_product_says_so():
    with dotswarm.connect("emulator://?boards=3") as fleet:
        with pytest.raises(dotswarm.InputError, match="span a row of ones"):
            dotswarm.Ridge(code=own_code([[1, 1, 0], [0, 1, 1], [1, 0, -1]])).fit(X, Y, fleet)
        for kind in KINDS:
            with pytest.raises(dotswarm.InputError, match="only the sum"):
                fleet.load(X, kind)


def test_the_fit_command_keeps_a_wide_file_sparse(cli, tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1 90000:2\n-1 2:1\n1 90000:3\n-1 2:2 5:1\n" * 400)
    (tmp_path / "b.svm").write_text("1 90000:1\n-1 2:1 90001:7\n")
    files = tmp_path / "a.svm", "--test", tmp_path / "b.svm", "-o", tmp_path / "w.json"
    status, _, notes = cli("fit", *files, "--code", "cyclic")
    assert (status, notes.count("accuracy 100.00%"), "training data lack" in notes) == (0, 2, True)


def test_sparse_samples_that_ram_cannot_hold_stream_dense_from_flash():
    rng = np.random.default_rng(0)
    sparse = scipy.sparse.random_array((400, 20), density=0.08, rng=rng, format="csr")
    y = sparse @ np.arange(20)
    ours = dotswarm.Ridge(fleet="emulator://?boards=2&ram=2048").fit(sparse, y)
    theirs = linear_model.Ridge().fit(sparse.toarray(), y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.01)
