"""`dotswarm pagerank` ranks the nodes of a graph file."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._algorithms.ranking import pagerank
from dotswarm._common.wording import counted
from dotswarm._files import writing
from dotswarm._files.edge_columns import Choices
from dotswarm._files.graphs import lookalikes, read_graph, read_preferences
from dotswarm._files.hints import Hints
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect

from . import options
from .options import AsJson, CodeName, Decimal, FleetUrl, Header, Output, Timeout, TraceFile
from .output import deliver, note, time_on
from .own_code import code_files, read_code


def command(
    edges: Annotated[
        Path,
        typer.Argument(
            metavar="EDGES", help="Lines of source, target and any weight; or a matrix."
        ),
    ],
    output: Output = None,
    fleet: FleetUrl = DEFAULT_URL,
    damping: Annotated[float, typer.Option(help="The chance of following a link.")] = 0.85,
    personalization: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where jumps land: lines of node, weight.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The sources' name or number.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The targets' name or number.")
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The weights' name or number, or none.")
    ] = None,
    undirected: Annotated[bool, typer.Option("--undirected", help="Links go both ways.")] = False,
    tol: Annotated[float, typer.Option(help="Stop when the scores move by less in all.")] = 1e-8,
    max_iter: Annotated[int, typer.Option(help="The most steps.")] = 1000,
    code: CodeName = "auto",
    header: Header = None,
    decimal: Decimal = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Rank a graph's nodes on the boards, best first."""
    from scipy import sparse  # SciPy is slow to import.

    if output is not None:
        writing.check_output(output, [edges, personalization or edges, *code_files(code)])
    graph, jumps = read_graph(edges, Hints(header, decimal), Choices(source, target, weight)), None
    if pair := lookalikes(graph.nodes):
        note(f"{edges}: {pair[0]!a} and {pair[1]!a} count as two nodes.")
    if personalization is not None:
        jumps = read_preferences(personalization, graph.nodes, Hints(decimal=decimal))
    links = graph.links
    if undirected:
        links = links + sparse.triu(links, 1).T + sparse.tril(links, -1).T
    with connect(fleet, timeout=timeout, trace=trace) as connected:
        ranking = pagerank(
            links,
            connected,
            damping=damping,
            personalization=jumps,
            tol=tol,
            max_iter=max_iter,
            code=read_code(code),
        )
        where = time_on(connected, ranking.elapsed)

    order = np.argsort(-ranking.scores, kind="stable")
    nodes, scores = [str(graph.nodes[n]) for n in order], ranking.scores[order]
    if options.wants_json(as_json, output):
        by_node = dict(zip(nodes, scores.tolist(), strict=True))
        text = json.dumps({"scores": by_node, "steps": ranking.steps, "stop": ranking.stop}) + "\n"
    else:
        text = writing.as_named_csv(["node", "score"], nodes, scores)
    deliver(text, output)
    note(
        f"{counted(len(nodes), 'node')} and {counted(links.tocsr().nnz, 'link')}: "
        f"{counted(ranking.steps, 'step')} {where}."
    )
    if ranking.stop == "interrupted":
        raise typer.Exit(options.INTERRUPTED)
