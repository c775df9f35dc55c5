"""A progress bar on standard error, for work that turns out to be long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 1.0
_SCREEN = threading.Lock()  # One bar at a time.


@contextmanager
def progress(
    label: str, total: int, wanted: bool = True, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done, out of `total`.

    If `wanted`, a bar appears on a terminal once the work has lasted QUIET_SECONDS.
    """
    show_at = time.monotonic() + QUIET_SECONDS
    done = 0
    update: Callable[[int], None] | None = None

    def advance(count: int) -> None:
        nonlocal done, update
        done += count
        if update is None and wanted and time.monotonic() >= show_at and _SCREEN.acquire(False):
            stack.callback(_SCREEN.release)
            update = _open_bar(stack, label, total, in_bytes)
        if update is not None:
            update(done)

    with ExitStack() as stack:
        yield advance


def _open_bar(stack: ExitStack, label: str, total: int, in_bytes: bool) -> Callable[[int], None]:
    # Rich is slow to import, and most uploads never show a bar.
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        label,
        progress.BarColumn(),
        progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    task = stack.enter_context(bar).add_task(label, total=total)
    return lambda done: bar.update(task, completed=done)
