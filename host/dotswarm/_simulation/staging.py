"""Decides when the faults that a simulated fleet's URL asks for begin."""

from collections.abc import Callable

from dotswarm._core.master import Master
from dotswarm._core.tasks import Listener, Task
from dotswarm._core.upload import Upload


class FaultStager(Listener):
    """A listener that starts a URL's faults once the first data are on the boards.

    A board that is dead from the start would only be left out. So `dead=` and `wrong=` wait
    for the end of the first turn with an upload, or for the first values to be handed out.
    """

    def __init__(self, master: Master, start_faults: Callable[[], None]) -> None:
        self._master = master
        self._start_faults = start_faults

    def ended(self, task: Task) -> None:
        # More uploads may follow one, but values are pooled as soon as they are handed out.
        if task.delivers_data and not isinstance(task, Upload):
            self._start()

    def data_delivered(self) -> None:
        self._start()

    def _start(self) -> None:
        self._master.remove_listener(self)
        self._start_faults()
