"""The codes and the straggler model of the paper Computation Efficient Coded Linear Transform."""

import numpy as np

SHAPES = [(12, 2), (12, 4), (20, 2), (20, 4)]  # Blocks and stragglers.
CROSS = "(2,2)-cross"
_SPEED = 0.2  # A straggler's speed. The paper runs a background thread, and gives no figure.
_RAM = 4_000_000  # So that no code streams from flash, or is refused.


def codes(blocks: int, stragglers: int) -> dict[str, str]:
    """Return the codes to compare, by their names in the figures."""
    shape = f"blocks={blocks},stragglers={stragglers}"
    # Short-dot's bands run in turn, so it gets only two: each board holds half of the columns.
    halved = f"blocks={(blocks - stragglers) // 2},stragglers={stragglers}"
    return {
        "uncoded": "uncoded",
        "LT": "lt",
        "sparse MDS": f"sparse-mds:{shape}",
        "short-dot": f"short-dot:{halved}",
        "polynomial": f"polynomial:{shape}",
        "diagonal": f"diagonal:{shape}",
        CROSS: f"cross:{shape}",
        "systematic MDS": f"mds:{shape}",
        "replication": f"replication:redundancy={stragglers + 1}",
    }


def fleet_url(blocks: int, stragglers: int, link: str, seed: int) -> str:
    """Return the URL of an emulated fleet of `blocks + stragglers` boards with ample memory."""
    return f"emulator://?key=on&boards={blocks + stragglers}&link={link}&ram={_RAM}&seed={seed}"


def draw_speeds(blocks: int, stragglers: int, rng: np.random.Generator) -> list[float]:
    """Return a speed for each board, with `stragglers` random boards slowed down."""
    return [_SPEED if n < stragglers else 1.0 for n in rng.permutation(blocks + stragglers)]
