"""`dotswarm fit` fits a regression to a file of samples."""

import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from dotswarm._algorithms.linear import LinearRegression, LogisticRegression, Ridge
from dotswarm._algorithms.sample_files import read_samples, read_test_samples
from dotswarm._common.arguments import check_number
from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files import writing
from dotswarm._files.hints import Hints
from dotswarm._files.tables import Table
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect
from dotswarm._numeric.names import with_columns

from . import options
from .options import AsJson, CodeName, Decimal, FleetUrl, Header, Output, Timeout, TraceFile
from .output import deliver, note, time_on
from .own_code import code_files, read_code

Model = LinearRegression | LogisticRegression


def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A row for each sample.")],
    targets: Annotated[
        Path | None, typer.Argument(metavar="[TARGETS]", help="If they are not a column of DATA.")
    ] = None,
    output: Output = None,
    fleet: FleetUrl = DEFAULT_URL,
    model: Annotated[
        str | None,
        typer.Option(help="linear, ridge or logistic (chosen by the targets and --alpha)."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The targets' name or number (the last).")
    ] = None,
    alpha: Annotated[
        float | None, typer.Option(help="The penalty of ridge and logistic; 1 / C (1).")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also score these samples and targets.")
    ] = None,
    max_iter: Annotated[int, typer.Option(help="The most steps.")] = 500,
    code: CodeName = "auto",
    bits: Annotated[int | None, typer.Option(help="Bits a feature: 8 or 16 (8 if exact).")] = None,
    header: Header = None,
    decimal: Decimal = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Fit a regression by coded gradients on the boards, and write its coefficients."""
    if output is not None:
        writing.check_output(output, [data, targets or data, test or data, *code_files(code)])
    if targets is not None and target is not None:
        raise InputError("Give a file of targets or --target, not both.")
    hints = Hints(header, decimal, target=target)
    train = read_samples(data, targets, hints)
    held_out = None if test is None else read_test_samples(test, train, hints)
    kind, estimator = _model(model, alpha, train)
    estimator.set_params(code=read_code(code), bits=bits, max_iter=max_iter)
    with connect(fleet, timeout=timeout, trace=trace) as connected:
        estimator.fit(with_columns(train.values, train.names), train.targets, connected)
        where = time_on(connected, estimator.elapsed_)

    deliver(_report(kind, estimator, train, options.wants_json(as_json, output)), output)
    rows, columns = train.values.shape
    note(
        f"A {kind} fit of {train.target} to {counted(rows, 'sample')} of "
        f"{counted(columns, 'feature')}: {counted(estimator.n_iter_, 'step')} {where}."
    )
    for path, table in ((data, train), (test, held_out)):
        if table is not None:
            score = estimator.score(table.values, table.targets)
            figure = f"accuracy {score:.2%}" if kind == "logistic" else f"R2 {score:.4f}"
            note(f"{path}: {figure}.")
    if estimator.stop_ == "interrupted":
        raise typer.Exit(options.INTERRUPTED)


def _model(kind: str | None, alpha: float | None, train: Table) -> tuple[str, Model]:
    """Return the name of the regression model to fit, and its estimator.

    If `kind` is not given, the training targets decide.
    """
    is_text = isinstance(train.targets, list)
    if kind is None:
        if is_text and not 2 <= len(set(train.targets)) <= max(2, len(train.targets) // 2):
            raise InputError(
                f"The targets, {train.target}, are text but do not look like classes. Name others "
                "with --target, or insist with --model logistic."
            )
        is_binary = len(np.unique(train.targets)) == 2 and (
            is_text or not (train.targets % 1).any()
        )
        kind = "logistic" if is_text or is_binary else "linear" if alpha is None else "ridge"
    alpha_or_one = 1.0 if alpha is None else alpha
    check_number("--alpha", alpha_or_one, zero=kind != "logistic")
    if kind == "logistic":
        return kind, LogisticRegression(1 / alpha_or_one)
    if kind not in ("linear", "ridge") or (kind == "linear" and alpha is not None):
        raise InputError("--model is linear, or with any --alpha, ridge or logistic.")
    if is_text:
        raise InputError(f"The targets, {train.target}, are text. Name others with --target.")
    return kind, Ridge(alpha_or_one) if kind == "ridge" else LinearRegression()


def _report(kind: str, model: Model, train: Table, as_json: bool) -> str:
    """Return the fitted coefficients as JSON or CSV text."""
    first = 1 if train.first_index is None else train.first_index
    names = train.names or [str(first + column) for column in range(train.values.shape[1])]
    report: dict[str, Any] = {"version": 1, "model": kind, "features": names}
    columns = ["coefficient"]
    if isinstance(model, LogisticRegression):
        labels = [x if isinstance(x, str) else int(x) for x in model.classes_.tolist()]
        report["classes"] = labels
        columns = [f"class {label}" for label in labels[-len(model.coef_) :]]
    if as_json:
        report |= {"coef": model.coef_.tolist(), "intercept": np.array(model.intercept_).tolist()}
        return json.dumps({**report, "steps": model.n_iter_, "stop": model.stop_}) + "\n"
    weights = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
    return writing.as_named_csv(["feature", *columns], ["(intercept)", *names], weights.T)
