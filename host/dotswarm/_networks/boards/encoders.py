"""`PooledDeployment`: an encoder on each board, whose embeddings the fleet max-pools for a head."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dotswarm._common.errors import BoardError, CapacityError, InputError, MissingBoardsWarning
from dotswarm._common.exports import public
from dotswarm._common.progress import progress as progress_bar
from dotswarm._common.wording import counted
from dotswarm._core.requests import MOST_RESTARTS, Request
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._networks.graph import Int8, Tensor
from dotswarm._networks.network import Network, check_batch
from dotswarm._numeric.arrays import Ints
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.keys import from_keys
from dotswarm._pooling.pooler import Pooler
from dotswarm._pooling.round import Round
from dotswarm._pooling.schedule import RoundSpec
from dotswarm_protocol import offers

from .ends import with_keys
from .evaluation import Encoding, Installed
from .installer import Installer, check_fit
from .program import Program, compile_graph


@public
@dataclass(frozen=True, eq=False)
class PooledInference:
    """The outcome of `PooledDeployment.compute`.

    Attributes:
        y: The head's int8 outputs, batch first. Without a head, the same as `pooled`.
        pooled: Each feature's maximum over the encoders, in the shape of their outputs.
        winners: The number of the board that held each maximum. The lowest wins a tie.
        missing: The numbers of the boards that any sample's maximum lacks.
        air_bytes: The bytes that the contention took, with the link's headers.
        elapsed: The seconds that the whole batch took, on the fleet's clock.
    """

    y: Int8
    pooled: Int8
    winners: Ints
    missing: list[int]
    air_bytes: int
    elapsed: float


@public
class PooledDeployment:
    """An encoder on each board of a fleet, and a head on the host. `Fleet.deploy` makes one.

    Leaving its `with` block frees the boards' RAM.

    Attributes:
        encoders (list[Network]): The network of each board, by its number.
        head (Network | None): The network that takes the pooled embedding.
    """

    def __init__(
        self,
        session: Session,
        encoders: Sequence[Network],
        head: Network | None,
        mode: str,
        progress: bool,
    ) -> None:
        self.encoders, self.head = list(encoders), head
        check_embeddings(self.encoders, head)
        self._session = session
        self._progress = progress
        self._pooler = Pooler(session, mode, confirm=True)
        self._spec = RoundSpec(len(encoders), encoders[0].graph.output.size, 1, True)
        compiled = {one: compile_graph(with_keys(one.graph)) for one in set(encoders)}
        with session.turn():
            session.run(RollCall(session.master))
            boards = session.master.roster.boards
            if len(encoders) > min(len(boards), offers.MAX_BOARDS):
                raise InputError(
                    f"There are {counted(len(encoders), 'encoder')} for "
                    f"{counted(len(boards), 'board')}. Give each encoder a board."
                )
            programs: dict[BoardState, Program] = {}
            for board, encoder in zip(boards, encoders, strict=False):
                check_role(board, "pooling")
                check_fit(board, compiled[encoder])
                programs[board] = compiled[encoder]
            self._installer = Installer(session, programs.get, progress)
            self._installer.ready()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<PooledDeployment of {counted(len(self.encoders), 'encoder')}>"

    def predict(self, views: Sequence[ArrayLike]) -> Int8:
        """Return `compute(views).y`, with a `MissingBoardsWarning` if a board was left out."""
        result = self.compute(views)
        if result.missing:
            warnings.warn(MissingBoardsWarning([*result.missing]), stacklevel=2)
        return result.y

    def compute(self, views: Sequence[ArrayLike]) -> PooledInference:
        """Have each board encode its view of each sample, pool the embeddings, and run the head.

        Args:
            views: For each encoder, a batch of its int8 inputs. All have the same length.

        Returns:
            The head's outputs, the pooled embeddings, and the boards that those lack.

        Raises:
            InputError: A batch has another shape or length, or other values.
            BoardError: No board is left.
        """
        self._installer.check_open()
        session, batches = self._session, self._check_views(views)
        count, shape = len(batches[0]), self.encoders[0].output_shape
        pooled, winners = np.zeros((count, *shape), np.int8), np.zeros((count, *shape), np.int64)
        missing: set[int] = set()
        with session.turn(), progress_bar("Running", count, self._progress) as advance:
            began_at, air_bytes = session.backend.now(), 0
            for n in range(count):
                one, present, spent = self._pool([batch[n].tobytes() for batch in batches])
                pooled[n] = from_keys(one.best, pooled.dtype).reshape(shape)
                winners[n] = one.winners.reshape(shape)
                missing |= set(range(len(batches))) - {board.number for board in present}
                air_bytes += spent
                advance(1)
            elapsed = session.backend.now() - began_at
        head = self.head
        y = head.predict(pooled.reshape(count, *head.input_shape)) if head else pooled
        return PooledInference(y, pooled, winners, sorted(missing), air_bytes, elapsed)

    def close(self) -> None:
        """Free the boards' RAM."""
        self._installer.close()

    def _check_views(self, views: Sequence[ArrayLike]) -> list[Int8]:
        wanted = counted(len(self.encoders), "view")
        is_list = isinstance(views, list | tuple) or getattr(views, "ndim", 0) > 0
        if not is_list or len(views) != len(self.encoders):
            raise InputError(f"Give a list of {wanted}: a batch of inputs for each encoder.")
        batches = [
            check_batch(view, self.encoders[n].graph, f"batch for encoder {n}")
            for n, view in enumerate(views)
        ]
        if len({len(batch) for batch in batches}) > 1:
            lengths = ", ".join(str(len(batch)) for batch in batches)
            raise InputError(f"The {wanted} have {lengths} samples. Give each the same number.")
        return batches

    def _pool(self, inputs: list[bytes]) -> tuple[Round, list[BoardState], int]:
        """Pool one sample. Return its round, the boards in it, and that round's bytes on the air.

        It is begun again if a board restarts or comes back, since its flash still has its encoder.
        """
        session, installer = self._session, self._installer

        def feed(own: Installed, job: int) -> Iterator[Request]:
            return own.feed(session.master, job, inputs[own.board.number])

        for attempts_left in reversed(range(1 + MOST_RESTARTS)):
            absent, installed = installer.call_absent(), installer.ready()
            attendance = Attendance(own.board for own in installed)
            encoding = Encoding(session.master, installed, feed)
            session.run(encoding)
            attendance.leave_out(encoding.failures)
            _, air_bytes = session.backend.air_use()
            try:
                one = self._pooler.pool_held_keys(attendance, encoding.job, self._spec)
            except BoardError:
                continue
            finally:
                installer.note(attendance.missing)
            if not (attempts_left and any(b.online for b in (*absent, *attendance.missing))):
                return one, attendance.present(), session.backend.air_use()[1] - air_bytes
        raise installer.error()


def check_embeddings(encoders: list[Network], head: Network | None) -> None:
    """Raise unless the encoders' outputs and the head's input can be compared as they are."""
    first = encoders[0].graph.output
    if first.size > offers.MAX_FEATURES:
        raise CapacityError(
            f"An embedding has {first.size:,} values, and the fleet pools {offers.MAX_FEATURES:,} "
            "at most. End the encoders in a narrower layer."
        )
    others = {f"encoder {n} gives": one.graph.output for n, one in enumerate(encoders)}
    for name, other in (others | ({"the head takes": head.graph.input} if head else {})).items():
        if _form(other) != _form(first):
            remedy = "convert every network with one range for the embedding"
            if other.size != first.size:
                remedy = "give networks that were trained together"
            raise InputError(
                f"Encoder 0 gives {_form(first)}, but {name} {_form(other)}. Boards pool int8 "
                f"values as they are, so {remedy}."
            )


def _form(tensor: Tensor) -> str:
    scale = np.float32(tensor.scale)
    return f"{counted(tensor.size, 'value')} of scale {scale!s} and zero point {tensor.zero_point}"
