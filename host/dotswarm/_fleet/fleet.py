"""`Fleet`: a connection to some boards, as users see it."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any, NoReturn, Self, overload

from dotswarm._coding.code import Code
from dotswarm._common.arguments import check_number
from dotswarm._common.board import Board
from dotswarm._common.errors import InputError, InputTypeError
from dotswarm._common.exports import public
from dotswarm._core.backend import Backend, Faults
from dotswarm._core.master import Traffic
from dotswarm._core.pause import Pause
from dotswarm._core.rollcall import Discovery, RollCall
from dotswarm._core.session import Session
from dotswarm._files.delays import read_delays
from dotswarm._networks.boards.deployment import Deployment
from dotswarm._networks.boards.encoders import PooledDeployment
from dotswarm._networks.network import Network
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.pooler import Pooled, Pooler
from dotswarm._products.matmul import matmul
from dotswarm._products.matrix import CodedMatrix, load_matrix
from dotswarm._products.stragglers import straggle

_LONGEST_REST = 86_400


@public
class Fleet:
    """A connection to a fleet of boards. `connect` makes one, and leaving its `with` block ends it.

    Threads may share a fleet. `survey` never waits for another call. Loads, products, pooling and
    the windows of sensing use the same buffers on a board, so they take turns, in the order in
    which they were called. Ctrl-C cancels a call, and leaves the fleet usable.
    """

    def __init__(
        self, backend: Backend, close: Callable[[], None] | None = None, url: str = ""
    ) -> None:
        self._url = url
        self._session = Session(backend, close or backend.close)
        try:
            self._session.run(Discovery(backend.master, backend.expected_boards, backend.location))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InputTypeError(
            "A fleet is an open connection, so it cannot be pickled or copied. Pass its URL on."
        )

    def __sklearn_clone__(self) -> Self:
        """Return the fleet itself, so that the clones of a model share its connection."""
        return self

    def __repr__(self) -> str:
        state = f"{len(self.boards)} boards" if self._session.close.alive else "closed"
        return f"<Fleet on {self._session.backend.location}, {state}>"

    @property
    def boards(self) -> list[Board]:
        """Every board seen so far, in the order of their numbers, as it last described itself."""
        return [board.info for board in self._session.master.roster.boards]

    @property
    def traffic(self) -> Traffic:
        """The frames and bytes that have passed the host since `connect`."""
        return replace(self._session.master.traffic)

    @property
    def instructions(self) -> list[int]:
        """The instructions that each board of an `rv32://` fleet has run so far, by its number.

        Booting, idle polling and SHA-256's compression function are left out.

        Raises:
            Error: The fleet is of another kind.
        """
        return self._session.backend.instructions()

    @property
    def faults(self) -> Faults:
        """The methods that kill, restart, pause and add the boards of a simulated fleet."""
        return self._session.backend.faults

    def survey(self) -> list[Board]:
        """Ask every board to describe itself now, even while another thread uses the fleet.

        Returns:
            The same as `boards`, afresh. A board that did not answer has `online` false.
        """
        self._session.check_open()
        call = RollCall(self._session.master)
        self._session.run(call)
        return call.boards

    def load(
        self,
        X: Any,
        code: str | Code | type[Code] = "auto",
        bits: int | tuple[int, int] | None = None,
        redundancy: float | None = None,
        *,
        quantizer: str = "scaled",
        repair: bool = True,
        progress: bool = True,
        seed: int = 0,
    ) -> CodedMatrix:
        """Quantize and code a matrix, and put it on the boards that are online.

        Args:
            X: An array, a pandas DataFrame, or a SciPy sparse matrix.
            code: A code from `dotswarm.codes`, its class, or its name with any parameters, as in
                `"diagonal:stragglers=2"`. `"auto"` also chooses how many boards to use.
            bits: To how many bits data are rounded, 8 by default. Whole numbers that span at most
                16 bits are stored exactly. The uniform quantizer also takes a pair.
            redundancy: Stored rows over the matrix's rows. By default, the code chooses.
            quantizer: `"scaled"`, or `"uniform"` for that of the paper Coded Edge Computing.
            repair: Whether rows are placed anew as boards come and go.
            progress: Whether work that lasts over a second shows a bar on a terminal.
            seed: The seed for a random code's draw. The same seed gives the same code.

        Returns:
            The loaded matrix, which multiplies as `A @ w`.

        Raises:
            InputError: `X` is not a matrix of finite numbers, or an option is invalid.
            CapacityError: The boards cannot hold the matrix.
            BoardError: No board can take it.
        """
        with self._session.turn():
            return load_matrix(
                self._session, X, code, bits, redundancy, quantizer, repair, progress, seed
            )

    def matmul(
        self,
        X: Any,
        Y: Any,
        code: str = "polynomial",
        bits: int | None = None,
        *,
        progress: bool = True,
    ) -> Array:
        """Multiply two matrices once, giving each board only a coded part of each.

        `load(X) @ Y` codes X alone, and is usually faster: docs/fields.md compares them.

        Args:
            X: The left matrix, in any form that `load` takes. A sparse one is made dense.
            Y: The right matrix, or a vector.
            code: `"polynomial"` or `"matdot"`, with any parameters, as in `"polynomial:m=3,n=2"`,
                `"matdot:p=3"` or `"matdot:stragglers=2"`. Any m·n boards give the first code's
                answer, and any 2p - 1 the second's. By default, that is at most two in three.
            bits: To how many bits X is rounded, as for `load`.
            progress: Whether work that lasts over a second shows a bar on a terminal.

        Returns:
            `X @ Y`, which is exact just where `load(X) @ Y` would be.

        Raises:
            InputError: The shapes do not match, an entry is not finite, or the code is unknown or
                needs more boards.
            CapacityError: A board cannot hold its part of X.
            BoardError: Too few boards answer, and the code does not fit those that do.
        """
        return matmul(self._session, X, Y, code, bits, progress)

    def pool(self, values: Any, mode: str = "auto", confirm: bool = True) -> Pooled:
        """Give each board a row of values, and have the boards find each feature's maximum.

        Args:
            values: An array whose row n goes to board n. A frame or a series may name the boards
                in its index instead, and a list of series is matched by their labels.
            mode: `"gather"`, `"overhear"`, `"bitwise"`, or `"auto"` for whichever takes the least
                air on this link.
            confirm: Whether a roll call then makes the maximum certain, or names missing boards.

        Returns:
            The maxima, the boards that held them, and what the round cost.

        Raises:
            InputError: There are more rows than boards, or the link does not allow the mode.
            BoardError: No board answered.
        """
        with self._session.turn():
            return Pooler(self._session, mode, confirm).pool(values)

    @overload
    def deploy(self, network: Network, *, progress: bool = True) -> Deployment: ...

    @overload
    def deploy(
        self,
        network: Sequence[Network],
        *,
        head: Network | None = None,
        mode: str = "auto",
        progress: bool = True,
    ) -> PooledDeployment: ...

    def deploy(
        self,
        network: Network | Sequence[Network],
        *,
        head: Network | None = None,
        mode: str = "auto",
        progress: bool = True,
    ) -> Deployment | PooledDeployment:
        """Put a network on every board that can take it, or an encoder on each board.

        Args:
            network: A network from `load_network`, for the boards to share each batch. Or a list,
                of which board n gets network n, for the fleet to max-pool their outputs.
            head: With a list, the network that the host runs on the pooled output.
            mode: With a list, how the boards contend, as for `pool`.
            progress: Whether work that lasts over a second shows a bar on a terminal.

        Returns:
            An object with `predict` and `compute`, for a `with` block.

        Raises:
            InputError: The networks' embeddings do not match, or there are too few boards.
            CapacityError: A network does not fit the boards. The message names the layer.
            BoardError: No board that has the `network` role answers.
        """
        if isinstance(network, Network):
            if head is not None or mode != "auto":
                raise InputError("head and mode are for a list of encoders, one for each board.")
            return Deployment(self._session, network, progress)
        encoders = list(network) if isinstance(network, list | tuple) else []
        given = encoders if head is None else [*encoders, head]
        if not encoders or not all(isinstance(one, Network) for one in given):
            raise InputError("deploy takes what load_network returns, or a list of those.")
        return PooledDeployment(self._session, encoders, head, mode, progress)

    def straggle(
        self,
        boards: Any = None,
        *,
        speed: Any = 1,
        chance: Any = 1,
        unfinished: Any = 0,
        delay: str | PathLike[str] | None = None,
        seed: int = 0,
    ) -> None:
        """Have boards straggle on purpose, on any kind of fleet, until the next call of this.

        `speed`, `chance` and `unfinished` each take a number from 0 to 1, or one for each board,
        which a series may name.

        Args:
            boards: The numbers of the boards, or None for all. An empty list ends the straggling.
            speed: A straggler's share of its usual speed. At 0 it is silent.
            chance: The chance that a board straggles in a job.
            unfinished: The share of its rows that a straggler leaves unfinished.
            delay: The law of a straggler's added delay in each job, in seconds: `"exp:MEAN"`,
                `"exp:MEAN:SHIFT"`, `"pareto:SCALE:SHAPE"`, or a CSV file of measured times.
            seed: The seed for the boards' random draws.

        Raises:
            BoardError: A board lacks the `faults` role, or did not answer.
        """
        delays = [] if delay is None else read_delays(delay)
        shares = {"chance": chance, "speed": speed, "unfinished": unfinished}
        with self._session.turn():
            straggle(self._session, boards, seed, delays, **shares)

    def rest(self, seconds: float) -> None:
        """Let time pass on the fleet's clock, real or virtual, so that late frames clear the link.

        Args:
            seconds: How long to rest, up to a day.
        """
        check_number("seconds", seconds)
        if seconds > _LONGEST_REST:
            raise InputError(f"A rest lasts {_LONGEST_REST:,} s at most; got {seconds!r}.")
        self._session.check_open()
        self._session.run(Pause(self._session.master, seconds))

    def close(self) -> None:
        """Free the boards' memory, and end the fleet's connection and processes."""
        self._session.close()

    def place(
        self,
        X: Any,
        code: str | Code | type[Code],
        bits: int | tuple[int, int] | None,
        redundancy: float | None,
        quantizer: str = "scaled",
        repair: bool = True,
        progress: bool = True,
    ) -> CodedMatrix:
        """Deprecated: use `load`. This differs only in not starting the faults of a fleet's URL."""
        warnings.warn("Fleet.place is deprecated; use load.", DeprecationWarning, stacklevel=2)
        session = self._session
        session.check_open()
        with session.lock.held(session.check_open):  # Listeners hear of a turn, but not of this.
            return load_matrix(session, X, code, bits, redundancy, quantizer, repair, progress)

    def turn(self) -> AbstractContextManager[Backend]:
        """Deprecated: return a context manager that blocks other calls, and yields the backend."""
        warnings.warn("Fleet.turn is deprecated, and internal.", DeprecationWarning, stacklevel=2)
        return _turn_with_backend(self._session)


def session_of(fleet: Fleet) -> Session:
    """Return a fleet's session, for the features that are not methods of `Fleet`."""
    return fleet._session


def url_of(fleet: Fleet) -> str:
    """Return the URL to which a fleet was connected, without any password."""
    return re.sub(r"(?<=://)([^:/?#]*):[^/?#]*@", r"\1@", fleet._url, count=1)


@contextmanager
def _turn_with_backend(session: Session) -> Iterator[Backend]:
    with session.turn():
        yield session.backend
