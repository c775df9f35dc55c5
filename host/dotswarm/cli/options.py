"""The options that commands share."""

import sys
from typing import Annotated

import typer

FleetUrl = Annotated[
    str,
    typer.Option(
        "--fleet",
        envvar="DOTSWARM_FLEET",
        metavar="URL",
        help="The boards: serial://, espnow://, mqtt://HOST/NAME, micropython:// or emulator://.",
    ),
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="How long to wait for boards that are silent.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")]


def note(text: str) -> None:
    print(text, file=sys.stderr)
