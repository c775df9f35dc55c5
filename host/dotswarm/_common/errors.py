"""dotswarm's errors and warnings. Each message names the cause and the remedy."""

from .board import Board
from .exports import public


@public
class Error(Exception):
    """The base class of dotswarm's errors. The message names the cause and the remedy."""


@public
class InputError(Error, ValueError):
    """An argument, a URL or a file cannot be used as it is. This is also a `ValueError`."""


class InputTypeError(InputError, TypeError):
    """An `InputError` in a place where NumPy, pickle or scikit-learn raise a `TypeError`."""


@public
class CapacityError(Error):
    """The data do not fit the boards' memory, or exceed another of their limits."""


@public
class LinkError(Error):
    """The host cannot reach the fleet, or something else that it needs.

    For example, there is no broker, a login is refused, a serial port does not open, a download
    fails, or a program that a simulated fleet needs is missing.
    """


@public
class BoardError(Error):
    """The boards cannot do what was asked, most often because too few of them answer."""


@public
class BoardsLostError(BoardError):
    """The boards that still answer hold too little to finish a product or a gradient."""


@public
class NotFittedError(Error, AttributeError):
    """A model was used before `fit`. As in scikit-learn, this is also an `AttributeError`."""

    def __init__(self, message: str = "The model is not fitted. Call fit first.") -> None:
        super().__init__(message)


@public
class MissingBoardsWarning(UserWarning):
    """A prediction or a model was made without some of the boards that it should use.

    Attributes:
        boards: The missing boards, by name or by number.
    """

    def __init__(self, boards: list[str | int]) -> None:
        super().__init__(boards)
        self.boards = boards

    def __str__(self) -> str:
        return f"Went on without these boards: {self.boards}. Check their names and power."


@public
class OutlierWarning(UserWarning):
    """A column's extreme values may have spoilt a model. The message names the column."""


@public
class RoundingWarning(UserWarning):
    """Rounding that nobody asked for has blurred whole numbers, a solver's matrix or a fit."""


@public
class UnfinishedWarning(UserWarning):
    """An iterative method was interrupted or ran out of steps, and returned its result so far."""


@public
class WrongAnswerWarning(UserWarning):
    """A board gave wrong results, which were discarded. The board is left out until it restarts.

    Attributes:
        board: The board that gave them.
    """

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self.board = board

    def __str__(self) -> str:
        return (
            f"Board {self.board.number} ({self.board.name}) gave wrong results, and is left out "
            "until it restarts. Check its power supply, and flash it again."
        )
