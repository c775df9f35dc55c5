"""Multi-task learning on a fleet a task, beside the same solver in floats."""

from contextlib import ExitStack

import dotswarm
from dotswarm._experiments.reproduce.edge_multitask import objective

from . import datasets
from .targets import Targets

ROUNDS, FLEET = 100, "emulator://?key=on&boards=8&dead=5&speeds=1,0.2&seed={}"


def main() -> None:
    """Check that the objective reached on fleets is within 1% of that reached in floats."""
    targets, (Xs, ys) = Targets(), datasets.tasks()
    floats = dotswarm.MultiTaskClassifier(rounds=ROUNDS).fit(Xs, ys, None)
    with ExitStack() as stack:
        fleets = [stack.enter_context(dotswarm.connect(FLEET.format(n))) for n in range(len(Xs))]
        model = dotswarm.MultiTaskClassifier(rounds=ROUNDS).fit(Xs, ys, fleets)
    goal, reached = (objective(one.coef_, Xs, ys, one.alpha) for one in (floats, model))
    apart = abs(reached / goal - 1)
    print(f"One dead and one slow: {apart:.2%} from {goal:.2f} {targets.at_most(apart, 0.01)}")
    targets.exit()


if __name__ == "__main__":
    with datasets.optional():
        main()
