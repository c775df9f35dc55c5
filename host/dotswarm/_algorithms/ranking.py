"""PageRank, by power iteration on the fleet."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dotswarm._common.arguments import check_number, check_whole
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, as_finite, as_matrix
from dotswarm._numeric.names import Names, by_name, column_names, row_names

from .inputs import check_fleet
from .iteration import iterating


@public
@dataclass(frozen=True, eq=False)
class Ranking:
    """The result of `pagerank`.

    Attributes:
        scores: Each node's score. They add up to 1.
        steps: The number of power iterations.
        stop: Why the iteration ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed: Seconds in products, on the fleet's clock and without the upload.
    """

    scores: Floats
    steps: int
    stop: str
    elapsed: float


@public
def pagerank(
    graph: Any,
    fleet: Fleet,
    *,
    damping: float = 0.85,
    personalization: Any = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    code: Any = "auto",
    progress: bool = True,
) -> Ranking:
    """Rank a graph's nodes by PageRank, with the power iteration's products on a fleet.

    On Ctrl-C or at `max_iter`, the scores so far are returned with an `UnfinishedWarning`.

    Args:
        graph: A square matrix, dense or sparse, in which `graph[i, j]` is the non-negative weight
            of the link from node i to node j. Boards without the `sparse` role hold it dense.
            A DataFrame's columns, and a Series of personalization, are matched to its index.
        fleet: The fleet that multiplies.
        damping: The chance of following a link and not jumping, from 0 to under 1.
        personalization: A non-negative weight for each node, by which jumps land, and steps from a
            node without links. By default they land evenly.
        tol: The iteration has converged when a step changes the scores by at most this in all.
        max_iter: The most steps.
        code: The code for the graph, as in `Fleet.load`.
        progress: Whether a long run shows a bar on a terminal.

    Returns:
        The scores, and how the iteration ended.

    Raises:
        InputError: The data or a parameter cannot be used.
        CapacityError: The boards cannot hold the data.
        BoardError: Too few boards answer.
    """
    from dotswarm._numeric.sparse import as_rows  # SciPy is slow to import.

    check_fleet(fleet)
    check_number("tol", tol)
    check_whole("max_iter", max_iter)
    if not (isinstance(damping, Real) and 0 <= damping < 1):
        raise InputError(f"The damping must be from 0 to under 1; got {damping!r}.")
    nodes = row_names(graph)
    links = by_name(
        as_matrix(graph).T, column_names(graph), nodes, "the graph's columns", "its index"
    )
    links = as_rows(links.T)
    if links.shape[0] != links.shape[1] or (links.data < 0).any():
        raise InputError(
            f"A graph is a square matrix without negative weights; this one's shape is "
            f"{links.shape}, and its least weight {links.min():g}."
        )
    jumps = _as_jumps(personalization, links.shape[0], nodes)
    scores, elapsed = jumps, 0.0
    # The links keep their own weights, which are most often whole, and so take few bytes.
    with (
        fleet.load(links.T, code, 32, progress=progress) as A,
        iterating("PageRank", max_iter, progress) as iteration,
    ):
        totals = np.asarray(links.astype(np.float64).sum(axis=1))
        shares = (totals > 0) / np.where(totals > 0, totals, 1)
        for _ in iteration:
            result = A.compute(scores * shares)
            followed = damping * np.maximum(result.y, 0)
            before, scores = scores, followed + (1 - followed.sum()) * jumps
            elapsed += result.elapsed
            if np.abs(scores - before).sum() <= tol:
                break
    return Ranking(scores, iteration.steps, iteration.stop, elapsed)


def _as_jumps(personalization: Any, nodes: int, names: Names) -> Floats:
    if personalization is None:
        return np.broadcast_to(1 / nodes, nodes)  # No memory is taken before the graph is loaded.
    weights = as_finite(personalization, "personalization").astype(np.float64)
    weights = by_name(
        weights, row_names(personalization), names, "the personalization", "the graph"
    )
    if weights.shape != (nodes,) or weights.min() < 0 or not weights.any():
        raise InputError(
            f"The personalization needs a weight for each of the {nodes:,} nodes, none negative "
            "and not all zero."
        )
    jumps: Floats = weights / weights.sum()
    return jumps
