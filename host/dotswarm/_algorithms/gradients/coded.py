"""Computes the gradient of a loss on the boards, without waiting for stragglers."""

from functools import partial
from typing import Any

import numpy as np

from dotswarm._coding import is_auto, make_code
from dotswarm._coding.decoder import Decoder, Evidence
from dotswarm._coding.diagonal import Diagonal
from dotswarm._common.errors import BoardsLostError, CapacityError
from dotswarm._common.wording import size
from dotswarm._core.master import Master
from dotswarm._core.recovery import Repairer, waiting_for_boards
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._numeric.arrays import Floats, Ints
from dotswarm._products.band_assignment import BandAssignment
from dotswarm._products.feeds import BroadcastFeed, RowRequest, vector_entries
from dotswarm._products.job import Job, JobOptions
from dotswarm._products.uploader import FreeRam, Uploader, window_for
from dotswarm_protocol import gradients, messages

from .assignment import GradientPlan
from .samples import FixedPointSamples

_MOST_CODED_BLOCKS = 16  # Of the default code.


class CodedGradient(Repairer):
    """A callable that uploads samples to the boards once, and computes their loss's gradient."""

    def __init__(self, fleet: Fleet, samples: FixedPointSamples, code: Any, progress: bool) -> None:
        self.elapsed = 0.0  # The seconds of all gradients so far, on the fleet's clock.
        self._session, self._samples = session_of(fleet), samples
        self._master = self._session.master
        self._handles: list[ShardHandle] = []  # Of the samples, and of the table of sums.
        self._code = None if is_auto(code) else make_code(code, None)
        self._uploader = Uploader(self._session, progress)
        with self._session.turn():
            waiting_for_boards(self._session, self._upload)

    def __call__(self, w: Floats, positive: int) -> Floats:
        """Return the loss's mean gradient at the weights `w`.

        In classification, the class `positive` has the target 1, and all others 0.
        """
        model, shift = self._samples.model(w)
        attempt = partial(
            self._run_checked, model, shift, positive if self._samples.classes else -1
        )
        with self._session.turn():
            evidence = self.call(attempt)
        sums = evidence.solve()[0].reshape(len(w), -1).sum(axis=1)
        return self._samples.gradient(sums, self._gradient_plan.drop)

    def recovery_seconds(self) -> float:
        return self._master.link.upload_time(self._samples.entries.nbytes, len(self._boards))

    def recover(self, failure: BoardsLostError) -> bool:
        self.close()
        self._upload()
        return True

    def close(self) -> None:
        """Free the samples on the boards."""
        while self._handles:
            self._handles.pop().close()

    def _run_checked(self, model: Ints, shift: int, positive: int) -> Evidence:
        """Collect enough right sums to decode, leaving out any board that gets one wrong.

        A gradient is not linear in the model, so it has no short test as a product has: the host
        repeats the arithmetic. What it decodes is still the boards' sums alone.
        """
        if not self._handles:  # A recovery failed, and then a board came back.
            self._upload()
        plan = self._gradient_plan
        by_block = self._samples.block_sums(model, shift, plan.drop, positive, plan.blocks)
        expected, decoder = plan.coded_sums(by_block), Decoder(plan.plan, 1)
        while not decoder.complete():
            self._run_job(decoder, model, shift, positive)
            evidence = decoder.evidence()
            is_wrong = (evidence.slices > 0) & (evidence.values[:, 0] != expected)
            if not is_wrong.any():
                return evidence
            slots = np.unique(plan.plan.holders[is_wrong])
            self._session.distrust(self._boards[slot] for slot in slots)
            decoder = Decoder(plan.plan, 1)
            decoder.add_evidence(evidence.of_rows(~np.isin(plan.plan.holders, slots)))
        return decoder.evidence()

    def _run_job(self, decoder: Decoder, model: Ints, shift: int, positive: int) -> None:
        plan, (samples, table) = self._gradient_plan, self._handles
        assignments = [
            BandAssignment(
                self._boards[n], n, own.share, samples.shard, silent_work=own.longest_sum
            )
            for n, own in plan.shares.items()
        ]
        fields = {"table": table.shard, "shift": shift, "drop": plan.drop, "positive": positive}
        feed = _GradientFeed(self._master, assignments, model, plan, fields)
        job = Job(self._master, decoder, feed, JobOptions(patience=self.patience))
        self._session.run(job)
        self.elapsed += job.ended_at - job.started_at

    def _upload(self) -> None:
        self._handles = self._uploader.upload(self._uploader.claim_boards(), self._lay_out)

    def _lay_out(self, free: FreeRam) -> tuple[dict[BoardState, Shard], dict[BoardState, Shard]]:
        """Return two shards for each board: its samples, and a table for the gradient kernel.

        The table holds the curve from scores to predictions, and the coded sums to return.
        """
        samples, self._boards = self._samples, list(free)
        count, features = samples.entries.shape
        for board in free:
            check_role(board, "gradients")
        most = min(
            vector_entries(self._master, self._boards),
            *(b.info.vector_entries // 2 for b in free),
        )
        if features > most:
            raise CapacityError(
                f"The samples have {features - 1:,} features, and these boards take {most - 1:,}. "
                "Drop some, or run SciPy's lsqr on a loaded matrix."
            )
        stragglers = min(2, len(free) // 2)
        default = Diagonal(min(len(free), _MOST_CODED_BLOCKS) - stragglers, stragglers)
        plan = self._gradient_plan = GradientPlan(self._code or default, len(free), count, features)
        blocks = [samples.block(number, plan.blocks) for number in range(plan.blocks)]
        shards, tables = {}, {}
        for slot, share in plan.shares.items():
            board, table = self._boards[slot], samples.curve() + b"".join(share.sum_specs)
            tables[board] = Shard.of_bytes(table)
            data = b"".join(blocks[number] for number in share.blocks)
            shards[board] = self._shard(board, data, free[board] - tables[board].size)
        return shards, tables

    def _shard(self, board: BoardState, data: bytes, ram: int) -> Shard:
        """Wrap a board's samples as a shard, which streams from flash if RAM is too small."""
        width = self._samples.width
        row_bytes = width * self._samples.entries.shape[1] + 2
        rows = len(data) // row_bytes
        shape = row_bytes // width, rows * (width == 1), rows * (width == 2)
        if messages.shard_bytes(*shape) <= ram:
            return Shard(*shape, data)
        # A board sizes its window's rows at two bytes a column, whatever their width.
        if window_for(ram) < 2 * shape[0]:
            raise CapacityError(
                f"Board {board} needs {size(len(data))} for its samples, and has "
                f"{size(max(0, ram))} free, too little even to stream them from flash. Close "
                "other matrices, drop features, or use boards with more memory (ram)."
            )
        if len(data) > board.free_flash():
            raise CapacityError(
                f"Board {board} needs {size(len(data))} for its samples, and has "
                f"{size(max(0, ram))} free, or {size(board.free_flash())} in flash. Add boards, "
                "or choose a lighter code or bits=8."
            )
        return Shard(*shape, data, window_for(ram))


class _GradientFeed(BroadcastFeed):
    """The feed of a gradient job, which sends the weights and asks for coded gradient sums."""

    kind = gradients.DESCEND

    def __init__(
        self,
        master: Master,
        assignments: list[BandAssignment],
        model: Ints,
        plan: GradientPlan,
        common_fields: dict[str, int],
    ) -> None:
        super().__init__(master, assignments, model[:, None])
        self._plan, self._common_fields = plan, common_fields

    def _fields(self, assignment: BandAssignment, request: RowRequest) -> dict[str, int]:
        share = self._plan.shares[assignment.slot]
        return self._common_fields | {
            "parts": len(self._parts),
            # A sum's values are all ready at once, so its frames are full.
            "frame_values": messages.tail_room(messages.RESULT, self.frame_bytes) // 4,
            "blocks": len(share.blocks),
            "sums": len(share.sum_specs),
        }
