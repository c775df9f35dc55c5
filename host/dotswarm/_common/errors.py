"""Every error that dotswarm raises on purpose. Each message names the cause and the remedy."""

from .board import Board
from .exports import public


@public
class Error(Exception):
    """The base of dotswarm's errors."""


@public
class InputError(Error, ValueError):
    """An argument, a URL or a file cannot be used as it is."""


@public
class CapacityError(Error):
    """The boards cannot hold the matrix."""


@public
class LinkError(Error):
    """The host cannot reach the broker, or cannot start the fleet's processes."""


@public
class BoardError(Error):
    """Too few boards answered."""


@public
class BoardsLostError(BoardError):
    """The boards that still answer hold too little to finish a product or a gradient."""


@public
class NotFittedError(Error, AttributeError):
    """A model was used before `fit`. As in scikit-learn, it is also an AttributeError."""

    def __init__(self, message: str = "The model is not fitted. Call fit first.") -> None:
        super().__init__(message)


@public
class MissingBoardsWarning(UserWarning):
    """A prediction or a model was made without these `boards`, given by name or by number."""

    def __init__(self, boards: list[str | int]) -> None:
        super().__init__(boards)
        self.boards = boards

    def __str__(self) -> str:
        return f"Went on without these boards: {self.boards}. Check their names and power."


@public
class UnfinishedWarning(UserWarning):
    """An iteration was interrupted, or ran out of steps. Its result is the best so far."""


@public
class WrongAnswerWarning(UserWarning):
    """A board's results were wrong. They were not used, and nor is the board until it restarts."""

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self.board = board

    def __str__(self) -> str:
        return (
            f"Board {self.board.number} ({self.board.name}) gave wrong results, and is left out "
            "until it restarts. Check its power supply, and flash it again."
        )
