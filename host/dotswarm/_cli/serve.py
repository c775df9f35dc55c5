"""`dotswarm serve` runs a fleet and a model, with a web page, until it is stopped."""

import json
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import Error, InputError
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout, connect
from dotswarm._monitor.home_assistant import HomeAssistant
from dotswarm._service.history import DEFAULT_BYTES, LEAST_BYTES
from dotswarm._service.machine import Machine
from dotswarm._service.plan import Settings
from dotswarm._service.service import Service
from dotswarm._settings import records

from . import training
from .options import (
    DEFAULT_MODEL,
    AsJson,
    Bands,
    Frames,
    Hop,
    MinBoards,
    MinConfidence,
    Mode,
    Rate,
    SensorFleetUrl,
    StandIn,
    Timeout,
    Window,
    read_stand_ins,
    whole_numbers,
)
from .output import note
from .training import CLASSIFIER, DETECTOR

_SIMULATED_FOLDER = Path("simulated-machine")
_HOLD_SECONDS = 2
_MEGABYTE, _MOST_MEGABYTES = 10**6, 10**5


def command(
    model: Annotated[
        Path | None,
        typer.Argument(metavar="[MODEL]", help="From `train` (the one last used, or model.zip)."),
    ] = None,
    fleet: SensorFleetUrl = None,
    simulated: Annotated[
        bool,
        typer.Option("--simulated", help="Show the simulated machine, even if boards are set up."),
    ] = False,
    folder: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help=f"Keep recordings, models and history here (this one, or {_SIMULATED_FOLDER}).",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8700,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Listen here. 0.0.0.0 is every network.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(envvar="DOTSWARM_TOKEN", help="The password, needed beyond this computer."),
    ] = None,
    history_limit: Annotated[
        float, typer.Option(metavar="MB", help="The most that the history takes on the disk.")
    ] = DEFAULT_BYTES // _MEGABYTE,
    home_assistant: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Publish to Home Assistant through this broker, as mqtt://HOST/NAME.",
        ),
    ] = None,
    hold: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help=f"Tell Home Assistant of a change once it has lasted this long ({_HOLD_SECONDS}).",
        ),
    ] = None,
    mode: Mode = "auto",
    min_boards: MinBoards = 1,
    min_confidence: MinConfidence = 0,
    stand_in: StandIn = None,
    rate: Rate = None,
    window: Window = None,
    hop: Hop = None,
    frames: Frames = None,
    bands: Bands = None,
    embedding: training.Embedding = CLASSIFIER.embedding,
    hidden: training.Hidden = "64",
    steps: training.Steps = CLASSIFIER.steps,
    false_alarms: training.FalseAlarms = DETECTOR.false_alarms,
    smoothing: training.Smoothing = DETECTOR.smoothing,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Run a fleet and a model with a live web page; without boards, a simulated machine."""
    try:
        from dotswarm._service import server
    except ModuleNotFoundError as error:
        raise Error(
            f'The service needs {error.name}. Run `pip install ".[serve]"` in the checkout, or '
            "`pip install starlette uvicorn prometheus-client` anywhere."
        ) from None
    if not LEAST_BYTES / _MEGABYTE <= history_limit <= _MOST_MEGABYTES:
        raise InputError(
            f"--history-limit takes {LEAST_BYTES / _MEGABYTE} to {_MOST_MEGABYTES:,} MB; "
            f"got {history_limit}."
        )
    if hold is not None and home_assistant is None:
        raise InputError("--hold delays only what Home Assistant is told. Give --home-assistant.")
    check_timeout(timeout)
    settings = Settings(
        rate=rate,
        window=window,
        bands=bands,
        hop=hop,
        frames=frames,
        mode=mode,
        min_boards=min_boards,
        min_confidence=min_confidence,
        stand_ins=read_stand_ins(stand_in),
        classifier={
            "embedding": embedding,
            "hidden": whole_numbers(hidden, "--hidden"),
            "steps": steps,
        },
        detector={"false_alarms": false_alarms, "smoothing": smoothing},
    )
    url = None if simulated else fleet or records.read().last_fleet
    if model and not (url or simulated):
        raise InputError(
            f"No fleet is set up to run {model}. Run `dotswarm flash`, or give --fleet."
        )
    folder = folder or (Path() if url else _SIMULATED_FOLDER)
    if not model and not (folder / "service.json").exists() and (folder / DEFAULT_MODEL).exists():
        model = folder / DEFAULT_MODEL

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(server.listen(host, port, token))
        home = None
        if home_assistant is not None:
            hold = _HOLD_SECONDS if hold is None else hold
            home = stack.enter_context(HomeAssistant(home_assistant, hold, timeout))
        boards = partial(connect, url, timeout=timeout) if url else Machine()
        service = Service(folder, boards, settings, model, round(history_limit * _MEGABYTE), home)
        stack.enter_context(closing(service))
        stack.enter_context(server.serving(service, listener, token))
        if not url:
            note("The machine and its boards are simulated. Give --fleet for boards of your own.")
        if name := service.live.plan.model:
            note(f"The model is {name}, in {folder / 'models'}.")
        note(f"The page is at {server.url_of(listener)} until Ctrl-C.")
        if as_json:
            print(json.dumps({"url": server.url_of(listener)}), flush=True)
        service.run()
