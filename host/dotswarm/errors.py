"""Every error that dotswarm raises on purpose. Each message names the cause and the remedy."""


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
