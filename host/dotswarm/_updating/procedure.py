"""Takes one board through an update: receiving, a trial, and then keeping it or going back."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from dotswarm._common.errors import BoardError
from dotswarm._common.progress import progress
from dotswarm._common.wording import duration, printable, size
from dotswarm._core.requests import Request
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._provision import layout, sensors
from dotswarm._provision.compiler import MPY_VERSION, architecture
from dotswarm._settings import update_keys
from dotswarm_protocol import sensing, storing, updating

from .exchange import Exchange, NotAllowedError, Status, WrongKeyError

_FOLDER_BYTES = 2 * storing.BLOCK_BYTES  # littlefs keeps a folder in a pair of blocks.
_SLACK_BYTES = 12 * storing.BLOCK_BYTES  # For folders that outgrow their first pair.
_GOES_BACK = f"It goes back by itself within {duration(updating.PATIENCE_SECONDS)}"


class UnfitError(BoardError):
    """A board cannot take this update over its link. The message names it, and the remedy."""


@dataclass(frozen=True)
class Update:
    """An update that suits one board. Nothing has been sent yet."""

    exchange: Exchange
    files: dict[str, bytes]  # By their paths in the board's folder of new files.
    build: bytes | None  # That of the new firmware, or None for a sensor's driver.

    @property
    def is_needed(self) -> bool:
        """Whether the board lacks this update, or is in the middle of one."""
        return self.build is None or not self.is_reported_in(self.exchange.status)

    def is_reported_in(self, status: Status) -> bool:
        """Say whether a status is that of a board that has finished this update."""
        return status.phase == updating.RUNNING and self.build in (None, status.build)


def prepare(session: Session, board: BoardState, driver: bytes | None = None) -> Update:
    """Return the update of a board's firmware, or with `driver` of that. The board is only asked.

    Raises:
        UnfitError: The board needs `flash` first.
        BoardError: It does not answer, or is in use.
    """
    exchange = _open(session, board)
    status = exchange.status
    if driver is not None:
        if not status.has_driver:
            raise UnfitError(
                f"{board.name} has no sensor's driver to replace; flash it by USB, with --sensor."
            )
        return Update(exchange, {sensors.FILE: driver}, None)
    arch = architecture(status.mpy)
    if status.mpy & 255 != MPY_VERSION[0] or (arch is None and board.info.kernel != "portable"):
        raise UnfitError(
            f"{board.name} has {board.info.runtime}, for which this dotswarm cannot compile; "
            "flash it by USB, with --erase."
        )
    files = layout.update_files(arch)
    staged = {path.removeprefix(layout.LIBRARY): data for path, data in files.items()}
    return Update(exchange, staged, files[layout.BUILD_FILE])


def _open(session: Session, board: BoardState) -> Exchange:
    """Find the key that signs a board's status. Boards of other fleets may have the same name."""
    keys = [entry.key for entry in update_keys.read().values() if entry.name == board.name]
    for key in keys or [""]:  # Without a key, it is still worth knowing whether it allows updates.
        exchange = Exchange(session, board, bytes.fromhex(key))
        try:
            exchange.refresh()
        except WrongKeyError:
            continue
        except NotAllowedError as error:
            # Only the first release's firmware does not answer HEALTH.
            why = error if board.answers_health else f"{board.name} has firmware without updates"
            raise UnfitError(f"{why}; flash it once by USB, with --updates.") from None
        except BoardError as error:
            raise BoardError(f"{error}, so no board was updated. See to that first.") from None
        if key:
            return exchange
    raise UnfitError(
        f"{board.name} has {'another update key than' if keys else 'an update key unknown to'} "
        f"this computer; copy {update_keys.FILE} from the one that flashed it, or run `dotswarm "
        "flash` on it here."
    )


def install(update: Update, note: Callable[[str], None]) -> None:
    """Carry an update out, or raise BoardError with the cause and what the board now runs."""
    exchange, name = update.exchange, update.exchange.board.name
    try:
        exchange.refresh()  # Other boards' updates may have taken minutes since `prepare`.
    except BoardError as error:
        raise BoardError(f"{error}, and was sent nothing. See to that first.") from None
    try:
        cause = _try_out(update, note)
    except BoardError as error:
        raise BoardError(f"{error}. {_GOES_BACK}; then run update again.") from None
    if not cause:
        try:
            status = exchange.conclude(updating.KEEP)
            cause = status.cause
            if not cause and not update.is_reported_in(status):
                raise BoardError(f"{name} passed its trial, but does not report the update")
        except BoardError as error:
            raise BoardError(
                f"{error}. It has either the old files or the new; run update again to see."
            ) from None
    if cause:
        what = "firmware" if update.build else "driver"
        raise BoardError(f"{name} went back to its old {what}, since {cause}.")


def _try_out(update: Update, note: Callable[[str], None]) -> str:
    """Send the files, and restart with them. Return why the board is back on the old, if it is."""
    exchange, board = update.exchange, update.exchange.board
    if exchange.status.phase != updating.RUNNING:
        note(f"{board.name}: undoing an update that was cut short.")
        exchange.switch()
    # A sensor that was faulty before is no reason to refuse a firmware.
    needs_sensor = "sensors" in board.roles and (not update.build or not _sensor_fault(exchange))

    total = sum(map(len, update.files.values()))
    note(f"{board.name}: restarting it, and sending {size(total)}.")
    status = exchange.switch()
    if status.phase != updating.RECEIVING:
        return status.cause or "it restarted before it had received anything"
    if status.free < (needed := flash_needed(update.files)):
        exchange.switch()
        return (
            f"the update needs {size(needed)} of its flash, and {size(status.free)} is free; "
            "load a new matrix, for which old shards make way, or delete your own files by USB"
        )
    try:
        with progress("Sending", total, in_bytes=True) as advance:
            exchange.send(update.files, advance)
    except BoardError:
        with suppress(BoardError):  # If the board can still be told, it need not wait.
            if board.online and exchange.refresh().phase == updating.RECEIVING:
                exchange.switch()
        raise

    note(f"{board.name}: restarting it with the new files, on trial.")
    status = exchange.conclude(updating.TRY)
    if status.phase != updating.ON_TRIAL:
        return status.cause or "it restarted before the trial"
    if update.build not in (None, status.build):
        fault = "it started another firmware than was sent"
    else:
        fault = _sensor_fault(exchange) if needs_sensor else ""
    if fault:
        exchange.conclude(updating.REJECT, fault.encode()[: updating.CAUSE_BYTES])
    return fault


def _sensor_fault(exchange: Exchange) -> str:
    """Have a board read its sensor. Return what went wrong, or nothing."""
    answer = exchange.ask(Request(sensing.PROBE))
    if answer[:1].strip(b"\0"):  # The number of channels.
        return ""
    return f"it could not read its sensor ({printable(answer[1:].decode(errors='replace'))})"


def flash_needed(files: dict[str, bytes]) -> int:
    """Return the bytes of a board's flash that these files take."""
    folders = {folder for path in files for folder in PurePosixPath(path).parents[:-1]}
    blocks = sum(storing.footprint(len(data)) for data in files.values())
    return blocks + len(folders) * _FOLDER_BYTES + _SLACK_BYTES
