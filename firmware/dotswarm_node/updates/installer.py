"""Takes the steps of an update, in the two boots that the `launcher` starts for one.

Each step's tag covers the tag of the one before, and the first covers a nonce drawn at boot. So no
step can be changed, left out, or used in another boot. littlefs reads back all that it writes to a
file, so a file that closes without an error is the one that the host signed.
"""

import os
from hashlib import sha256

from dotswarm_protocol import messages, updating

from ..refusal import RefusalError
from .switch import restart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..interfaces import Handler


class Installer:
    """Serves UPDATE_STEP: writes new files beside the old, and has them tried, kept or dropped."""

    def __init__(
        self,
        nonce: bytes,
        tag: "Callable[[int, bytes, memoryview], bytes]",
        is_trial: bool,
        postpone_reset: "Callable[[], None]",
    ) -> None:
        """Take this boot's nonce, the function that signs, and what the launcher has passed on."""
        self._tag, self._is_trial, self._postpone_reset = tag, is_trial, postpone_reset
        self._last_tag, self._next_step = nonce, 0
        self._file: Any = None
        self._has_failed = False
        self.handlers: dict[int, Handler] = {updating.UPDATE_STEP: self._take}

    def _take(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, step, action = fields
        if self._has_failed:
            raise RefusalError(messages.NO_FLASH, 0)
        if step != self._next_step:
            return step < self._next_step  # One after a gap gets no REPLY, so the host resends it.
        data = tail[updating.TAG_BYTES :]
        tag = self._tag(updating.UPDATE_STEP, self._last_tag + bytes([action]), data)
        # Comparing the tags themselves would show, by its time, how much of a guess is right.
        if sha256(tag).digest() != sha256(tail[: updating.TAG_BYTES]).digest():
            raise RefusalError(messages.DAMAGED, 0)
        self._postpone_reset()
        try:
            self._act(action, data)
        except OSError:
            self._has_failed = True  # A file may have lost bytes, so no later step may count.
            raise RefusalError(messages.NO_FLASH, 0) from None
        self._last_tag, self._next_step = tag, step + 1
        return True

    def _act(self, action: int, data: memoryview) -> None:
        if action == updating.APPEND and self._file:
            self._file.write(data)
            return
        if self._file:
            self._file.close()
            self._file = None
        if self._is_trial != (action >= updating.KEEP):
            raise RefusalError(messages.MALFORMED, 0)
        if action == updating.CREATE:
            path = updating.FOLDER + "/new/" + str(data, "utf-8")
            if path.endswith("/"):
                os.mkdir(path[:-1])
            else:
                self._file = open(path, "wb")  # noqa: SIM115
        elif action == updating.TRY:
            restart("try")
        elif action == updating.KEEP:
            restart("keep")
        elif action == updating.REJECT:
            with open(updating.FOLDER + "/cause", "wb") as file:
                file.write(data)
            restart("trying")
        else:
            raise RefusalError(messages.MALFORMED, 0)
