"""Reads the recorded facts, and finds those that no longer hold."""

import json
from pathlib import Path

DATA = Path(__file__).parent / "data"


def recorded(name):
    return json.loads((DATA / f"{name}.json").read_text(encoding="utf-8"))


def broken_promises(release, today):
    """Compare two mappings from a subject to its facts, and describe each breach."""
    broken = [f"{subject} is gone" for subject in release if subject not in today]
    for subject in filter(today.__contains__, release):
        old, new = set(release[subject]), set(today[subject])
        # A demand on the caller is the reverse of a promise: it may go, but may not come.
        demands = {fact for fact in old | new if fact.startswith("requires ")}
        broken += [f"{subject}: no longer {fact}" for fact in sorted(old - new - demands)]
        broken += [f"{subject}: now {fact}" for fact in sorted(demands - old)]
    return broken
