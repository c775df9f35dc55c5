"""tools/pinned.txt. CONTRIBUTING.md has the command that refreshes it."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from environment import PINNED, ROOT


def test_every_requirement_is_pinned_within_its_range():
    lines = PINNED.read_text(encoding="utf-8").splitlines()
    pins = {}
    for pin in (Requirement(line) for line in lines if not line.startswith("#")):
        (exact,) = pin.specifier
        assert exact.operator == "=="
        pins.setdefault(pin.name, []).append(exact.version)

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    del settings["project"]["optional-dependencies"]["train"]  # The checks do without it.
    for group in (
        settings["build-system"]["requires"],
        settings["project"]["dependencies"],
        *settings["project"]["optional-dependencies"].values(),
        settings["dependency-groups"]["check"],
    ):
        for wanted in map(Requirement, group):
            versions = pins.get(canonicalize_name(wanted.name))
            assert versions, f"{wanted} is not pinned"
            assert all(version in wanted.specifier for version in versions), wanted
