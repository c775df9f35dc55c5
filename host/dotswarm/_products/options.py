"""The options of a product, and their validation."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

from dotswarm._coding.estimates import DECODERS, multistage
from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed
from dotswarm._core.roster import check_role
from dotswarm_protocol import slices

from .job import Arrival
from .placement import Placement

ORDERS = {"rows": slices.BY_ROWS, "columns": slices.BY_COLUMNS, "random": slices.AT_RANDOM}


@dataclass(frozen=True)
class ProductOptions:
    """The options of `CodedMatrix.compute` and `refine`, as the user gave them."""

    deadline: float | None
    order: str
    decoder: str
    steps: int = 1  # How many results to give.
    on_rows: Callable[[Arrival], None] | None = None

    def check(self, placement: Placement) -> None:
        """Raise if an option is invalid, or does not suit this matrix or its boards."""
        if self.deadline is not None and not (
            isinstance(self.deadline, Real) and self.deadline >= 0
        ):
            raise InputError(f"The deadline is in seconds, from 0; got {self.deadline!r}.")
        if not (isinstance(self.steps, Integral) and self.steps > 0):
            raise InputError(f"steps must be a positive whole number; got {self.steps!r}.")
        for name, known in (("order", ORDERS), ("decoder", DECODERS)):
            if not isinstance(value := getattr(self, name), str) or value not in known:
                raise InputError(f"There is no {name} {value!r}. The {name}s are {listed(known)}.")
        if self.order != "rows":
            if placement.layout.is_sparse:
                raise InputError("Sparse rows are done whole. Use order='rows', or a dense array.")
            for board in placement.boards:
                check_role(board, "slices")
        if self.decoder == "multistage":
            if placement.layout.bands[0].plan.is_over_field:
                raise InputError("The multistage decoder needs code='binary', and 8-bit data.")
            for batch in placement.layout.bands[0].plan.group_batches:
                multistage.check(batch.solver.generator)
