"""The multiplications that checking a result costs the host, over those of the product."""

import warnings
from itertools import product
from unittest.mock import patch

import numpy as np

import dotswarm
from dotswarm._coding import checker

from .targets import Targets

_SHAPES = (960, 128), (120, 2048)
_SHARE_OF_TIME = 0.6  # Where the deadline falls.


def cost(shape: tuple[int, int], order: str | None, is_wrong: bool) -> tuple[float, bool]:
    """Return a check's share of the product's multiplications, and whether it judged rightly.

    With an `order`, the product is cut short by a deadline.
    """
    rng = np.random.default_rng(0)
    X, w = rng.integers(-128, 128, shape), rng.integers(-128, 128, shape[1])
    deadline = None
    with dotswarm.connect("emulator://?link=ideal&flash=0" + "&wrong=3" * is_wrong) as fleet:
        A = fleet.load(X, repair=False)
        if order:
            deadline = _SHARE_OF_TIME * X.size / sum(board.speed for board in fleet.boards)
        # Every multiplication of a check is in `_agree`: one for each entry of two arguments.
        with (
            patch.object(checker, "_agree", wraps=checker._agree) as agree,
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always")
            result = A.compute(w, deadline, order=order or "rows")
    count = sum(call.args[1].size + call.args[3].size for call in agree.call_args_list)
    is_right = np.array_equal(result.y[result.exact], (X @ w)[result.exact])
    is_named = ["(b3)" in str(one.message) for one in caught] == [True] * is_wrong
    return count / X.size, is_right and is_named and result.exact.all() == (order is None)


def main() -> None:
    """Check whole results and those at a deadline, with and without a wrong board among 8."""
    targets = Targets()
    print("A check's multiplications over the product's: all boards right; one wrong")
    for shape, order in product(_SHAPES, (None, "rows", "columns", "random")):
        (right, wrong), verdicts = zip(
            *(cost(shape, order, one) for one in (False, True)), strict=True
        )
        case = f"{shape[0]}x{shape[1]}, {f'deadline, {order}' if order else 'whole'}"
        print(
            f"  {case:<30}{right:7.3f}{wrong:7.3f} {targets.at_most(max(right, wrong), 1 / 8)}",
            end="",
        )
        print(f", {verdicts.count(False)} misjudged {targets.at_most(verdicts.count(False), 0)}")
    targets.exit()


if __name__ == "__main__":
    main()
