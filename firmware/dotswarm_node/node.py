"""The node: checks each frame, hands it to a role, and answers. It does no I/O.

`receive` and `step` each write at most one frame to the outbox and return its length, or 0.
The caller sends that frame before it calls either again.
"""

import struct

from dotswarm_protocol import frames, messages

from . import __version__
from .memory import Memory
from .refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from .interfaces import Handler, Kernels, Platform, Role, RoleClass


class Node:
    def __init__(
        self,
        config: "dict[str, Any]",
        platform: "Platform",
        outbox: memoryview,
        memory: Memory,
        candidates: "Iterable[Kernels]",
        role_classes: "list[RoleClass]",
    ) -> None:
        """Start with the first of the candidate kernels that passes the self-test."""
        from .kernels.selftest import choose, measure_speed  # A board unloads it afterwards.

        self.config = config
        self.name: str = config["name"]
        self.address = frames.address_of(self.name)
        # A gateway sets this, to get each frame that other boards should hear.
        self.forward: Callable[[memoryview, int], None] | None = None
        self.outbox = outbox
        self.memory = memory
        self.kernels = choose(candidates)
        self.speed = measure_speed(self.kernels, platform, memory)
        self.reconnects = 0
        self.wake_in = 0  # After an idle step: the µs until a role has work, or 0 for never.
        self.platform = platform
        self._owner = 0  # The run that claimed this board last.
        self._bad_frames = 0
        self._refusals = 0
        self.roles: list[Role] = []
        self._handlers: dict[int, Handler] = {}
        for role_class in role_classes:
            role = role_class(self)
            self.roles.append(role)
            self._handlers.update(role.handlers)

    def role(self, name: str) -> "Any":
        """Return a role that another needs, and that must be listed before it."""
        return {role.name: role for role in self.roles}[name]

    def receive(self, frame: memoryview) -> int:
        try:
            kind, source, destination, run, boot, body = frames.parse(frame)
        except frames.FrameError as error:
            self._bad_frames += 1
            # A HELLO in our own version lets the other side name the mismatch.
            return self.hello() if isinstance(error, frames.VersionError) else 0
        if destination != self.address:
            if self.forward is not None:
                self.forward(frame, destination)
            if destination != frames.EVERYONE:
                return 0
        status, detail = messages.OK, 0
        answer: bool | bytes = True
        try:
            if kind == messages.DISCOVER:
                (mask, bits), tail = messages.unpack(kind, body)
                asked = self.address & mask == bits
                return (
                    self.hello(run)
                    if asked and self.address not in messages.unpack_words(tail)
                    else 0
                )
            # Another board's frame carries that board's boot.
            answer = self._serve(kind, run, 0 if source else boot, body)
            if answer is False:
                return 0
        except RefusalError as refusal:
            status, detail = refusal.args
        except frames.FrameError:
            status = messages.MALFORMED
        if destination == frames.EVERYONE:
            return 0  # The whole fleet would answer at once.
        if status != messages.OK:
            self._refusals += 1
        ticket = struct.unpack_from("<I", body, 0)[0] if len(body) >= 4 else 0
        fields = ticket, kind, status, detail
        return self._frame(
            messages.REPLY, run, fields, answer if isinstance(answer, bytes) else b""
        )

    def step(self) -> int:
        self.wake_in = 0
        for role in self.roles:
            size = role.step()
            if size:
                return size
        return 0

    def hello(self, run: int = 0) -> int:
        memory, platform = self.memory, self.platform
        fields = (
            len(self.outbox),
            len(memory.vectors),
            len(memory.arena),
            memory.used,
            len(memory.shards),
            platform.free_heap(),
            self.speed,
            self._bad_frames,
            self._refusals,
            self.reconnects,
        )
        roles = ",".join(role.name for role in self.roles)
        texts = (self.name, platform.chip, platform.runtime, __version__, self.kernels.NAME, roles)
        return self._frame(messages.HELLO, run, fields, ("\0".join(texts) + "\0").encode())

    def goodbye(self) -> int:
        return self._frame(messages.GOODBYE, 0, ())

    def begin(self, kind: int, destination: int = frames.HOST) -> None:
        """Start a frame in the run that owns this board; a role writes the rest."""
        frames.begin(self.outbox, kind, self.address, destination, self._owner, self.platform.boot)

    def write(self, kind: int, fields: "tuple[int, ...]", tail: bytes = b"") -> int:
        """Write a whole frame to the host, for a role's `step` to return."""
        return self._frame(kind, self._owner, fields, tail)

    def _serve(self, kind: int, run: int, boot: int, body: memoryview) -> "bool | bytes":
        if boot and boot != self.platform.boot:
            raise RefusalError(messages.REBOOTED, 0)
        if kind == messages.CLAIM:
            messages.unpack(kind, body)
            if run != self._owner:
                self._owner = run
                for role in self.roles:
                    role.reset()
            return True
        if kind not in self._handlers:
            raise RefusalError(messages.UNSUPPORTED, 0)
        if run != self._owner:
            raise RefusalError(messages.NOT_CLAIMED, 0)
        return self._handlers[kind](*messages.unpack(kind, body))

    def _frame(self, kind: int, run: int, fields: "tuple[int, ...]", tail: bytes = b"") -> int:
        frames.begin(self.outbox, kind, self.address, frames.HOST, run, self.platform.boot)
        return frames.seal(self.outbox, messages.pack(self.outbox, kind, fields, tail))
