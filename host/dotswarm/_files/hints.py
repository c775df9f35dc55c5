"""What the user or the caller knows about a file, to settle the doubts in reading it."""

from dataclasses import dataclass

from dotswarm._common.errors import InputError


@dataclass(frozen=True)
class Hints:
    """The options of a command that reads a file, and what it expects to find."""

    header: bool | None = None
    decimal: str | None = None
    length: int | None = None  # The length of the vectors that the file should hold.
    gaps: bool = False  # Empty cells, NaN and infinities are values too.
    target: str | None = None  # The name or number of a column to set apart, or "" for the last.
    target_name: str | None = None  # If a column has this name, it is the target after all.
    keys: tuple[str, ...] = ()  # The folded names of columns of ids, which are no default target.
    labels: list[str] | None = None  # The names that the rows may have.
    has_options: bool = True  # Whether the user has --header and --decimal to settle a doubt.

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes a point or a comma; got {self.decimal!r}.")

    def decimal_doubt(self, doubt: str) -> InputError:
        """Make the error for a file whose decimal mark is in doubt, with its remedy."""
        if self.has_options:
            return InputError(f"{doubt} Name the decimal mark with --decimal=, or --decimal=.")
        return InputError(f"{doubt} Save it with commas between columns, and points for decimals.")
