"""A pytest plugin, `-p quick_tests`, that leaves the slow tests out of `check.py quick`.

A test is slow if it has the `slow` mark, or needs MicroPython, MPI or public data.
"""

import pytest

_SLOW_FIXTURES = {"micropython", "rv32", "dataset", "mpiexec"}


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    """Deselect the slow tests."""
    config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
    items[:] = [item for item in items if not _is_slow(item)]


def _is_slow(item: pytest.Function) -> bool:
    # hil_tests ask for the first two of those fixtures only once they run, by their fleet's URL.
    url = item.callspec.params.get("url") if hasattr(item, "callspec") else None
    return bool(
        item.get_closest_marker("slow")
        or _SLOW_FIXTURES.intersection(item.fixturenames)
        or ("url_with" in item.fixturenames and str(url).startswith(("micropython:", "rv32:")))
    )
