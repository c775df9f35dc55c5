"""`Deployment`: one network on a fleet, whose boards share each batch."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike

from dotswarm._common.exports import public
from dotswarm._common.progress import progress as progress_bar
from dotswarm._core.requests import MOST_RESTARTS
from dotswarm._core.session import Session
from dotswarm._networks.graph import Int8
from dotswarm._networks.network import Network, check_batch
from dotswarm._numeric.arrays import Ints

from .batch import Batch, Outputs
from .installer import Installer
from .program import compile_graph


@public
@dataclass(frozen=True, eq=False)
class Inference:
    """The outcome of `Deployment.compute`.

    Attributes:
        y: The int8 outputs, batch first.
        elapsed: The seconds that the batch took, on the fleet's clock.
        boards: For each input, the number of the board that computed it.
    """

    y: Int8
    elapsed: float
    boards: Ints


@public
class Deployment:
    """A network on a fleet's boards. `Fleet.deploy` makes one.

    Leaving its `with` block frees the boards' RAM. Their flash keeps the network, so deploying it
    again uploads nothing. A board that joins, restarts or comes back is taken in again.

    Attributes:
        network (Network): The network.
    """

    def __init__(self, session: Session, network: Network, progress: bool) -> None:
        self.network = network
        self._session = session
        self._progress = progress
        program = compile_graph(network.graph)
        self._installer = Installer(session, lambda board: program, progress)
        with session.turn():
            self._installer.ready(afresh=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Deployment of {self.network!r}>"

    def predict(self, batch: ArrayLike) -> Int8:
        """Return the same bits as `Network.predict`, from the boards. It is `compute(batch).y`."""
        return self.compute(batch).y

    def compute(self, batch: ArrayLike) -> Inference:
        """Share a batch among the boards. The inputs of a slow or dead one go to the others.

        Args:
            batch: The int8 inputs, as for `Network.predict`.

        Returns:
            The outputs, the time that they took, and the board that gave each.

        Raises:
            InputError: The batch has another shape, or other values.
            BoardError: No board is left.
        """
        session, installer = self._session, self._installer
        installer.check_open()
        inputs = check_batch(batch, self.network.graph)
        outputs = Outputs(len(inputs), self.network.output_shape)
        with session.turn(), progress_bar("Running", len(inputs), self._progress) as advance:
            began_at, fruitless = session.backend.now(), 0
            while lacking := len(outputs.lacking):
                installer.call_absent()
                task = Batch(session.master, installer.ready(), inputs, outputs)
                session.run(task, lambda finished: advance(1))
                installer.note(task.failures)
                fruitless = fruitless + 1 if len(outputs.lacking) == lacking else 0
                if fruitless > MOST_RESTARTS:
                    raise installer.error()
            return Inference(outputs.y, session.backend.now() - began_at, outputs.boards)

    def close(self) -> None:
        """Free the boards' RAM."""
        self._installer.close()
