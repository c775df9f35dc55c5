"""Records the results and the traffic of 200 seeded emulator runs, and compares two records.

Use it to show that a refactoring changes nothing:

    python tools/fingerprint.py record before.json
    python tools/fingerprint.py record after.json     # after the change
    python tools/fingerprint.py compare before.json after.json

It uses only the public API, so it also runs against an earlier release. Floats differ between
computers, so make both records on one.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import dotswarm

RUNS = 200
_CODES = [
    *("auto", "uncoded", "replication", "mds", "binary", "diagonal", "cross", "bernoulli"),
    *("polynomial", "short-dot", "sparse-mds", "lt"),
]
_LINKS = ["wifi", "espnow", "uart", "ideal"]
_FAULTS = ["", "loss=0.1", "dead=1", "speeds=1,0.2", "wrong=2", "jumble=0.2&key=on"]

Rng = np.random.Generator
# A run gives its fleet's options, and a function from that fleet to its results.
Run = tuple[str, Callable[[dotswarm.Fleet], list[Any]]]


def _anywhere(rng: Rng) -> str:
    return f"link={rng.choice(_LINKS)}&{rng.choice(_FAULTS)}"


def _integers(rng: Rng, *shape: int) -> Any:
    return rng.integers(-128, 128, shape)


def _product(rng: Rng, number: int) -> Run:
    X = rng.normal(size=(90, 24)) if number % 5 == 0 else _integers(rng, 90, 24)

    def work(fleet: dotswarm.Fleet) -> list[Any]:
        A = fleet.load(X, _CODES[number % len(_CODES)])
        return [A @ _integers(rng, 24), A @ _integers(rng, 24, 3), fleet.load(X[:9]).board_bytes]

    return _anywhere(rng), work


def _sparse_product(rng: Rng, number: int) -> Run:
    X = scipy.sparse.csr_array(_integers(rng, 200, 300) * (rng.random((200, 300)) < 0.02))
    return _anywhere(rng), lambda fleet: [fleet.load(X) @ _integers(rng, 300)]


def _repair(rng: Rng, number: int) -> Run:
    def work(fleet: dotswarm.Fleet) -> list[Any]:
        A, results = fleet.load(_integers(rng, 240, 40), ["auto", "uncoded", "mds"][number % 3]), []
        if number % 3 != 1:
            A.shuffle(number)
        for fault in (fleet.faults.restart, fleet.faults.kill, fleet.faults.pause):
            fault(int(rng.integers(6)))
            results.append(A @ _integers(rng, 40))
        fleet.faults.join()
        A.rebalance()
        return [*results, A @ _integers(rng, 40)]

    return f"link={rng.choice(_LINKS)}&loss={rng.choice([0, 0.05])}", work


def _deadline(rng: Rng, number: int) -> Run:
    """Estimates depend on every frame's timing, so they run on the link that has no chance."""

    def work(fleet: dotswarm.Fleet) -> list[Any]:
        A, w = fleet.load(_integers(rng, 300, 64)), _integers(rng, 64)
        fleet.straggle([0, 1], speed=0.3, seed=number)
        order = ["rows", "columns", "random"][number % 3]
        early = A.compute(w, A.compute(w).elapsed / 2, order=order)
        return [early.y, early.exact, early.stderr, *(step.y for step in A.refine(w, steps=4))]

    return "link=ideal", work


def _pooling(rng: Rng, number: int) -> Run:
    def work(fleet: dotswarm.Fleet) -> list[Any]:
        mode = ["auto", "gather", "overhear", "bitwise"][number % 4]
        rounds = [fleet.pool(rng.normal(size=(6, 20)).astype(np.float32), mode) for _ in range(2)]
        return [(one.max, one.winners, one.missing, one.confirmed) for one in rounds]

    faults = rng.choice(["", "loss=0.1", "dead=1", "speeds=1,0.2"])
    return f"link={rng.choice(['wifi', 'espnow', 'slotted'])}&{faults}", work


def _fusion(rng: Rng, number: int) -> Run:
    views, on_fleet = list(rng.normal(size=(4, 40, 5))), number % 3 == 0

    def work(fleet: dotswarm.Fleet) -> list[Any]:
        model = dotswarm.FusionClassifier(embedding=8, hidden=(8,), head=(8,), steps=6)
        model.fit(views, views[0][:, 0] > 0, fleet if on_fleet else None)
        return [model.predict_proba(views, fleet)]

    # Training on the fleet goes on without gradients that are lost, so it gets no loss.
    faults = rng.choice(["", "dead=1", *["loss=0.1"] * (not on_fleet)])
    return f"link={rng.choice(['wifi', 'espnow'])}&{faults}", work


def _regression(rng: Rng, number: int) -> Run:
    X = rng.normal(size=(60, 4))
    model, y = dotswarm.Ridge(max_iter=5), X @ rng.normal(size=4)
    faults = rng.choice(["", "loss=0.1", "dead=1", "speeds=1,0.2"])
    return f"link={rng.choice(_LINKS)}&{faults}", lambda fleet: [model.fit(X, y, fleet).coef_]


def _sensing(rng: Rng, number: int) -> Run:
    def work(fleet: dotswarm.Fleet) -> list[Any]:
        if number % 2:
            windows = dotswarm.telemetry(fleet, window=32, error=0.01)
            return [(one.board, one.values) for one in islice(windows, 12)]
        model = dotswarm.load_model("model.zip")
        assert isinstance(model, dotswarm.FusionClassifier)
        predictions = model.infer(fleet)
        return [(one.label, one.probabilities, one.missing) for one in islice(predictions, 4)]

    return f"link={rng.choice(_LINKS)}&{rng.choice(['', 'dead=1'])}&replay=high.npy", work


# Each kind of run, and how many of the runs are of it.
_KINDS = {
    _product: 84,
    _sparse_product: 10,
    _repair: 18,
    _deadline: 12,
    _pooling: 36,
    _fusion: 18,
    _regression: 10,
    _sensing: 12,
}


def record() -> dict[str, dict[str, Any]]:
    """Return, for each run by name, a hash of its results, its traffic and its virtual time."""
    _train_a_model()
    records: dict[str, dict[str, Any]] = {}
    for kind, count in _KINDS.items():
        for number in range(count):
            seed = len(records)
            options, work = kind(np.random.default_rng(seed), number)
            url = f"emulator://?boards=6&seed={seed}&{options}".replace("&&", "&").rstrip("&")
            with dotswarm.connect(url) as fleet, warnings.catch_warnings(action="ignore"):
                try:
                    results = work(fleet)
                except dotswarm.Error as error:
                    results = [type(error).__name__]
                    print(f"{url}: {error}")
                text = json.dumps(results, default=lambda array: array.tolist())
                traffic = asdict(fleet.traffic)
                records[f"{kind.__name__[1:]} {url}"] = {
                    "results": hashlib.sha256(text.encode()).hexdigest(),
                    "traffic": traffic | {"seconds": _probe(fleet)},
                }
    assert len(records) == RUNS
    return records


def _probe(fleet: dotswarm.Fleet) -> float:
    """Time one more product. Its rounding and its draws show any change in what came before."""
    return (fleet.load(np.eye(6)).compute(np.ones(6))).elapsed


def _train_a_model() -> None:
    """Write model.zip and the signals that it was trained on, for the sensing runs."""
    rng, times = np.random.default_rng(0), np.arange(320)[:, None]
    commands = []
    for label, pitch in (("low", 0.2), ("high", 2)):
        np.save(f"{label}.npy", np.sin(pitch * times) + rng.normal(0, 0.2, (320, 6)))
        url = f"emulator://?boards=6&replay={label}.npy"
        commands.append(["record", "--label", label, "--window", "32", "--fleet", url])
    for command in [*commands, ["train", "--steps", "20"]]:
        subprocess.run(
            [sys.executable, "-m", "dotswarm", *command], check=True, capture_output=True
        )


def compare(before: Path, after: Path) -> bool:
    """Print the runs that differ, and say whether none does."""
    old, new = (json.loads(path.read_bytes()) for path in (before, after))
    is_same = True
    for part in ("results", "traffic"):
        changed = [name for name in old if old[name][part] != new.get(name, {}).get(part)]
        print(f"{len(old) - len(changed)} of {len(old)} runs have the same {part}.")
        for name in changed[:10]:
            print(f"  {name}")
        is_same &= not changed
    return is_same


def main(arguments: list[str]) -> None:
    """Run the command line that the module's docstring shows."""
    match arguments:
        case ["record", name]:
            path = Path(name).absolute()
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                path.write_text(json.dumps(record(), indent=1))
        case ["compare", before, after]:
            sys.exit(not compare(Path(before), Path(after)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
