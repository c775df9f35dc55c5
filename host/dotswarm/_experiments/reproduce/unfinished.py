"""Section IV-A of Coded Edge Computing: products whose stragglers return partial sums."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from dotswarm._fleet.connection import connect
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats

from .experiment import Row, Setting, tracked

BOARDS, STRAGGLERS, COLUMNS, VECTOR_BITS = 15, 8, 9, 2
FLEET = f"emulator://?boards={BOARDS}&link=ideal"
DEADLINE = 0.03  # On the ideal link, every board has sent all its results by then.


@dataclass(frozen=True)
class Scheme:
    """A code, and the decoder that estimates from its results."""

    code: str
    decoder: str
    estimates: bool = True  # If not, values that are not decoded count as 0.

    def code_with(self, blocks: int) -> str:
        """Return the `code` argument of `Fleet.load` for this scheme, with `blocks` blocks."""
        return self.code if self.code == "uncoded" else f"{self.code}:blocks={blocks}"


PAPERS, OURS = "paper's decoder (binary code)", "LMMSE (MDS code)"
SAME_CODE = "LMMSE (binary code)"
MDS, WEAK_MDS, UNCODED = "MDS, minimum norm", "MDS, zero if not decoded", "uncoded, partial sums"
SCHEMES = {
    PAPERS: Scheme("binary", "multistage"),
    SAME_CODE: Scheme("binary", "lmmse"),
    OURS: Scheme("mds", "lmmse"),
    MDS: Scheme("mds", "minimum-norm"),
    WEAK_MDS: Scheme("mds", "minimum-norm", estimates=False),
    UNCODED: Scheme("uncoded", "lmmse"),
}


def trial(
    fleet: Fleet,
    names: Sequence[str],
    chances: Sequence[float],
    blocks: int,
    bits: int,
    rng: np.random.Generator,
) -> Floats:
    """Multiply one random matrix under each scheme; return the errors' norms, chances × schemes.

    `chances` are those of a straggler leaving a row unfinished. All schemes meet the same
    stragglers.
    """
    X, w = rng.normal(size=(10 * blocks, COLUMNS)), rng.choice([-1, 1], COLUMNS)
    stragglers, schemes = rng.permutation(BOARDS)[:STRAGGLERS], [SCHEMES[name] for name in names]
    errors = np.zeros((len(chances), len(schemes)))
    with ExitStack() as stack:
        matrices = {
            code: stack.enter_context(fleet.load(X, code, (bits, VECTOR_BITS), quantizer="uniform"))
            for code in dict.fromkeys(scheme.code_with(blocks) for scheme in schemes)
        }
        for row, chance in enumerate(chances):
            seed, results = int(rng.integers(2**31)), {}
            for index, scheme in enumerate(schemes):
                key = code, decoder = scheme.code_with(blocks), scheme.decoder
                if key not in results:
                    fleet.straggle(stragglers, unfinished=chance, seed=seed)
                    results[key] = matrices[code].compute(w, DEADLINE, decoder=decoder)
                y = results[key].y * (results[key].exact | scheme.estimates)
                errors[row, index] = np.linalg.norm(y - X @ w)
    return errors


def sweep(setting: Setting, names: list[str], blocks: int, bits: int, trials: int) -> list[Row]:
    """Return a row with the mean error of each scheme at each chance of an unfinished row."""
    chances = [0.0, 0.5, 1.0] if setting.quick else [n / 10 for n in range(11)]
    with connect(FLEET) as fleet:
        errors = np.array(
            [
                trial(fleet, names, chances, blocks, bits, setting.rng(number))
                for number in tracked(f"({BOARDS}, {blocks}), {bits} bits", range(trials))
            ]
        )
    means, stderrs = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(trials)
    return [
        {
            "blocks": blocks,
            "bits": bits + VECTOR_BITS + 1,  # As the paper counts them.
            "scheme": name,
            "chance": chance,
            "error": means[row, index],
            "stderr": stderrs[row, index],
            "trials": trials,
        }
        for index, name in enumerate(names)
        for row, chance in enumerate(chances)
    ]
