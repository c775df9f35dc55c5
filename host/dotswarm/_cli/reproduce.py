"""`dotswarm reproduce` runs the papers' experiments."""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import duration
from dotswarm._experiments.reproduce import EXPERIMENTS, choose
from dotswarm._experiments.reproduce.data import Data
from dotswarm._experiments.reproduce.experiment import AbsentError, Setting
from dotswarm._files.plots import check_plot, save_figure
from dotswarm._files.writing import check_output, write_file

from .options import AsJson
from .output import note


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help=f"Some of {', '.join(EXPERIMENTS)}; or a name's first word. All by default.",
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="For NAME.png and NAME.csv.")
    ] = Path("reproduced"),
    data: Annotated[
        Path | None,
        typer.Option(
            envvar="DOTSWARM_DATA", metavar="FOLDER", help="The data; else they are downloaded."
        ),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Take seconds, and give only rough figures.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Seeds every random draw.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Run the four papers' experiments, and draw their figures."""
    chosen = choose(names or [])
    check_plot(output / "figure.png")
    setting = Setting(Data(data), quick, seed)
    for name in list(chosen):
        try:
            EXPERIMENTS[name].prepare(setting.data)
        except AbsentError as error:
            if name in (names or []):
                raise
            note(f"Leaving out {name}: {error}")
            chosen.remove(name)
    _make_folder(output)
    files = {name: (output / f"{name}.csv", output / f"{name}.png") for name in chosen}
    for path in (path for pair in files.values() for path in pair):
        check_output(path, [])

    for name, (table, plot) in files.items():
        experiment, start = EXPERIMENTS[name], time.monotonic()
        note(f"{name}: {experiment.TITLE}")
        outcome = experiment.run(setting)
        if quick:
            outcome.figure.suptitle(f"{experiment.TITLE}\n--quick: too small a run to judge by")
        write_file(table, outcome.as_csv().encode())
        save_figure(outcome.figure, plot)
        report = {"name": name, "csv": str(table), "plot": str(plot), "findings": outcome.findings}
        print(json.dumps(report) if as_json else "\n".join(outcome.findings), flush=True)
        note(f"Wrote {plot} and {table} in {duration(time.monotonic() - start)}.")


def _make_folder(folder: Path) -> None:
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder; name one for the plots and tables.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}; choose another.") from None
