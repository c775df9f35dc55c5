"""The node: checks each frame, hands it to a role, and answers. It does no I/O.

`receive` and `step` each write at most one frame to the outbox and return its length, or 0.
The caller sends that frame before it calls either again.
"""

import struct

from dotswarm_protocol import frames, logs, messages

from . import __version__
from .memory import Memory
from .refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from .interfaces import Handler, Kernels, Platform, Role, RoleClass

_REPLY = messages.FIELDS[messages.REPLY]
_REPLY_END = frames.HEADER_BYTES + struct.calcsize(_REPLY)


class Node:
    """A board's logic: its claim by a host, its memory, its kernels and its roles."""

    def __init__(
        self,
        config: "dict[str, Any]",
        platform: "Platform",
        outbox: memoryview,
        memory: Memory,
        candidates: "Iterable[Kernels] | None",
        role_classes: "list[RoleClass]",
    ) -> None:
        """Set the node up with the first kernels of `candidates` that pass the self-test.

        With None, the candidates are the kernels that are installed on the board.
        """
        from .kernels.selftest import choose, measure_speed  # A board unloads it afterwards.

        self.config = config
        self.name: str = config["name"]
        self.address = frames.address_of(self.name)
        # A gateway or a relay sets this. It is called with each frame for other boards, or for all.
        self.forward: Callable[[memoryview, int], None] | None = None
        # The storage role sets this. It is called while no frame has come or gone for a second.
        self.rest: Callable[[], None] | None = None
        self.buffer = self.outbox = outbox  # The outbox is the buffer, less any trailer's room.
        self.flash = 0  # The bytes of flash for shards. The storage role sets it.
        self.line_counts = [0, 0]  # On a serial line: bits corrected, and frames lost.
        self.route = None
        if "espnow" in config:
            from .links.relay_route import RelayRoute

            self.route = RelayRoute()
        self.memory = memory
        self.kernels = choose(candidates)
        self.speed = measure_speed(self.kernels, platform, memory)
        platform.collect()  # Or the self-test's garbage would leave a hole in the heap.
        self._authenticator = None
        if config.get("key"):
            from .authenticator import FrameAuthenticator

            self._authenticator = FrameAuthenticator(config["key"], self.kernels)
            self.outbox = outbox[: -frames.TRAILER_BYTES]
        self.reconnects = 0
        self.wake_in = 0  # After an idle step: the µs until a role has work, or 0 for never.
        self.steps_first = False  # While this is set, the caller should leave frames waiting.
        self.platform = platform
        self._header = bytearray(frames.HEADER_BYTES)  # Kept ready for frames to the owning run.
        self._set_owner(0)
        self._heard_at = self._claim_ms = 0
        self._bad_frames = 0
        self._refusals = 0
        self.roles: list[Role] = []
        self.handlers: dict[int, Handler] = {}
        for role_class in role_classes:
            self.add_role(role_class(self))

    def add_role(self, role: "Role") -> None:
        """Add a role, and register its handlers for the kinds of message that it serves."""
        self.roles.append(role)
        self.handlers.update(role.handlers)

    def role(self, name: str) -> "Any":
        """Return a role by name. A role that asks for another must be listed after it."""
        return {role.name: role for role in self.roles}[name]

    def receive(self, frame: memoryview) -> int:
        """Handle one frame. Return the length of the answer in the outbox, or 0 for none."""
        kind = source = 0
        try:
            if not self.kernels.is_intact(frame):
                raise frames.FrameError("bad checksum")
            kind, source, destination, run, boot = frames.read_header(frame)
            now, route = self.platform.micros(), None if source else self.route
            if route and route.is_echo(frame, now):
                return 0
            if self._authenticator is not None:
                self._authenticator.admit(frame, not source, run == self._owner)
        except frames.FrameError as error:
            self._bad_frames += 1
            # A HELLO in our own version and key lets the other side name the mismatch.
            mismatch = isinstance(error, frames.VersionError) or kind == messages.DISCOVER
            return self.hello() if mismatch else 0
        if route:
            route.hear(frame, now)
        if not source and run == self._owner:
            self._heard_at = now
        if destination != self.address:
            if self.forward is not None:
                self.forward(frame, destination)
            if destination != frames.EVERYONE:
                return 0
        status, detail, body = messages.OK, 0, frames.body_of(frame)
        answer: bool | bytes | memoryview = True
        try:
            if kind == messages.DISCOVER:
                return self._discover(run, body)
            # Only the host's frames name this board's boot. Another board's frame has its own.
            answer = self._serve(kind, run, 0 if source else boot, body)
            if answer is False:
                return 0
        except RefusalError as refusal:
            status, detail = refusal.args
            answer = self._nonce() if status == messages.STALE else True
        except frames.FrameError:
            status = messages.MALFORMED
        except MemoryError:
            status = messages.NO_MEMORY
        if destination == frames.EVERYONE:
            return 0  # The whole fleet would answer at once.
        ticket = struct.unpack_from("<I", body)[0] if len(body) >= 4 else 0
        if answer is True and status == messages.OK:  # A fast path for the usual reply.
            self.begin(messages.REPLY)
            struct.pack_into(_REPLY, self.outbox, frames.HEADER_BYTES, ticket, kind, status, 0)
            return self._finish(_REPLY_END, run)
        if status != messages.OK:
            self._refusals += 1
        fields, tail = (ticket, kind, status, detail), b"" if isinstance(answer, bool) else answer
        return self._finish(self._frame(messages.REPLY, run, fields, tail), run)

    def step(self) -> int:
        """Let the roles work until one has written a frame. Return its length, or 0."""
        self.wake_in = 0
        for role in self.roles:
            size = role.step()
            if size:
                # A gateway or a relay passes on frames that their senders have already signed.
                return (
                    size if role.name in ("gateway", "relay") else self._finish(size, self._owner)
                )
        return 0

    def hello(self, run: int = 0) -> int:
        """Write a HELLO, which describes this board, and return its length."""
        memory, platform = self.memory, self.platform
        fields = (
            len(self.outbox),
            len(memory.vectors),
            len(memory.arena),
            memory.used,
            len(memory.shards),
            platform.free_heap,
            self.speed,
            self._bad_frames,
            self._refusals,
            self.reconnects,
            sum(1 << messages.ROLES.index(role.name) for role in self.roles)
            | messages.KNOWS_JOB_FLAGS
            | messages.ANSWERS_HEALTH,
            self.flash,
            self.line_counts[0],
            self.line_counts[1],
        )
        texts = (self.name, platform.chip, platform.runtime, __version__, self.kernels.NAME, "")
        tail = "\0".join(texts).encode() + self._nonce()
        return self._finish(self._frame(messages.HELLO, run, fields, tail), run)

    def goodbye(self) -> int:
        """Write a GOODBYE, and return its length."""
        return self._finish(self._frame(messages.GOODBYE, 0, ()), 0)

    def begin(self, kind: int, destination: int = frames.HOST) -> None:
        """Start a frame in the run that owns this board; a role writes the rest."""
        struct.pack_into("17s", self.outbox, 0, self._header)
        self.outbox[frames.KIND_AT] = kind
        if destination:
            struct.pack_into("<I", self.outbox, frames.DESTINATION_AT, destination)

    def write(self, kind: int, fields: "tuple[int, ...]", tail: "bytes | memoryview" = b"") -> int:
        """Write a frame to the host, and return where its body ends, for a role's `step`."""
        return self._frame(kind, self._owner, fields, tail)

    def _discover(self, run: int, body: memoryview) -> int:
        """Answer a DISCOVER with a HELLO, if it asks this board for one."""
        (mask, bits), tail = messages.unpack(messages.DISCOVER, body)
        excused = self.address in messages.unpack_words(tail)
        return self.hello(run) if self.address & mask == bits and not excused else 0

    def _serve(
        self, kind: int, run: int, boot: int, body: memoryview
    ) -> "bool | bytes | memoryview":
        """Check a request's boot and run, and carry it out. The result is as a `Handler`'s."""
        if boot and boot != self.platform.boot:
            raise RefusalError(messages.REBOOTED, 0)
        if kind == messages.CLAIM:
            self._claim(run, body)
            return True
        if kind == messages.HEALTH:
            _, _ = messages.unpack(messages.HEALTH, body)
            return struct.pack(messages.HEALTH_TAIL, *self.platform.health())
        if kind == messages.LOG:
            (_, offset), _ = messages.unpack(messages.LOG, body)
            return self.platform.backup[logs.LOG_AT + offset :][: logs.PIECE_BYTES]
        if kind != messages.KEEP and kind not in self.handlers:
            raise RefusalError(messages.UNSUPPORTED, 0)
        if run != self._owner:
            raise RefusalError(messages.NOT_CLAIMED, 0)
        if kind == messages.KEEP:
            self._keep(body)
            return False
        fields, body = messages.unpack(kind, body)
        return self.handlers[kind](fields, body)

    def _keep(self, body: memoryview) -> None:
        """Renew the owner's claim, or end it."""
        (wanted,), _ = messages.unpack(messages.KEEP, body)
        self._claim_ms = messages.CLAIM_MS if wanted else 0

    def _claim(self, run: int, body: memoryview) -> None:
        """Give the board to a run, unless another run's claim is still live."""
        _, nonce = messages.unpack(messages.CLAIM, body)
        if run != self._owner:
            # Each time the clock wraps, an expired claim seems live again. The host just waits.
            now = self.platform.micros()
            left = self._claim_ms - (now - self._heard_at & frames.ID_MASK) // 1000
            if left > 0:
                raise RefusalError(messages.BUSY, left)
            if self._authenticator is not None:
                self._authenticator.claim(nonce)
            self._heard_at = now
            self._set_owner(run)
            for role in self.roles:
                role.reset()
        self._claim_ms = messages.CLAIM_MS

    def _set_owner(self, run: int) -> None:
        self._owner = run  # The run that claimed this board last.
        header = memoryview(self._header)
        frames.begin(header, 0, self.address, frames.HOST, run, self.platform.boot)

    def _nonce(self) -> bytes:
        return self._authenticator.nonce if self._authenticator else b""

    def _finish(self, end: int, run: int) -> int:
        """Flag and sign a frame as needed, add its checksum, and return its length."""
        if self.route and self.route.is_far:
            self.buffer[1] = frames.FLAG_RELAYED
        if self._authenticator:
            end = self._authenticator.sign(self.buffer, end, run == self._owner)
        return self.kernels.seal(self.buffer, end)

    def _frame(
        self, kind: int, run: int, fields: "tuple[int, ...]", tail: "bytes | memoryview" = b""
    ) -> int:
        frames.begin(self.outbox, kind, self.address, frames.HOST, run, self.platform.boot)
        return messages.pack(self.outbox, kind, fields, tail)
