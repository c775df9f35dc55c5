"""Counts a board's instructions, turn by turn of its main loop, and leaves the idle turns out."""

from dataclasses import dataclass, field

from .processor import Chip
from .profile import Profile, Profiler

_LONGEST_IDLE_TURN = 100_000  # Instructions: over twice what polling every role takes.


@dataclass
class Turn:
    """One turn of the firmware's main loop."""

    instructions: int = 0
    received: bytes = b""  # As the link carries it.
    sent: list[bytes] = field(default_factory=list)  # Frames.
    did_io: bool = False  # It used its link, its console, its sensor or a file.
    waited: bool = False
    profile: Profile | None = None

    @property
    def is_idle(self) -> bool:
        """Whether the board only looked for work, found none, and waited."""
        return self.waited and not self.did_io and self.instructions < _LONGEST_IDLE_TURN


class Tally:
    """Counts the instructions of one board, across its restarts."""

    def __init__(self) -> None:
        self.turn = Turn()
        self._finished = 0
        self.profiler: Profiler | None = None
        self._recorded: list[Turn] = []

    @property
    def instructions(self) -> int:
        """The count so far. The current turn is left out while it may still prove idle."""
        return self._finished + (self.turn.instructions if self.turn.did_io else 0)

    def record(self) -> list[Turn]:
        """Start to profile. Return a list, to which each turn that was not idle is then added."""
        self.profiler, self._recorded = Profiler(), []
        return self._recorded

    def add(self, chip: Chip, instructions: int) -> None:
        """Count the run that a chip has just made."""
        self.turn.instructions += instructions
        if self.profiler:
            self.turn.profile = self.turn.profile or Profile()
            self.profiler.drain(chip, instructions, self.turn.profile)

    def end_turn(self) -> None:
        """Count the current turn unless it was idle, and begin the next."""
        if not self.turn.is_idle:
            self._finished += self.turn.instructions
            if self.turn.profile:
                self._recorded.append(self.turn)
        self.turn = Turn()
