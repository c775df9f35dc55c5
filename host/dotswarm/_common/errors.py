"""Every error that dotswarm raises on purpose. Each message names the cause and the remedy."""

from .board import Board


class Error(Exception):
    """The base of dotswarm's errors."""


class InputError(Error, ValueError):
    """An argument, a URL or a file cannot be used as it is."""


class CapacityError(Error):
    """The boards cannot hold the matrix."""


class LinkError(Error):
    """The host cannot reach the broker, or cannot start the fleet's processes."""


class BoardError(Error):
    """Too few boards answered."""


class MissingBoardsWarning(UserWarning):
    """A prediction or a model was made without these `boards`, given by name or by number."""

    def __init__(self, boards: list[str | int]) -> None:
        super().__init__(boards)
        self.boards = boards

    def __str__(self) -> str:
        return f"Went on without these boards: {self.boards}. Check their names and power."


class UnfinishedWarning(UserWarning):
    """An iteration was interrupted, or ran out of steps. Its result is the best so far."""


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
