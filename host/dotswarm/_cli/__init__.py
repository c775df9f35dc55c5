"""The `dotswarm` command line: the table of commands, and the entry point.

A command's module is imported only when that command is chosen, so that `dotswarm --help` and
`dotswarm --version` start without NumPy. Keep this module's imports to Typer and what it loads.
"""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import dotswarm

# Each name is a module of this package with a function `command`, whose docstring is the command's
# help. The text here is that docstring's first line, which `dotswarm --help` lists in this order.
COMMANDS = {
    "demo": "Race a coded product against an uncoded one, with one board slow and one dead.",
    "matvec": "Multiply a matrix by a vector on the boards.",
    "pagerank": "Rank a graph's nodes on the boards, best first.",
    "fit": "Fit a regression by coded gradients on the boards, and write its coefficients.",
    "run": "Run an int8 .tflite model on this computer or on boards, or list its layers.",
    "flash": "Set boards up over USB. Settings that you do not give stay as they are on the board.",
    "update": "Send this computer's firmware to boards that allow it, over their link, one at a time.",  # noqa: E501
    "boards": "List a fleet's boards; by default, the fleet that flash or broker last set up.",
    "logs": "Show each board's uptime, signal and memory, and its last crashes and restarts.",
    "broker": "Run Mosquitto until Ctrl-C, and print the fleet's URL. Boards need --lan to reach it.",  # noqa: E501
    "emulate": "Put virtual boards on a broker, in real time, until Ctrl-C.",
    "watch": "Show a fleet's boards and jobs live, beside any program that uses it, until Ctrl-C.",
    "record": "Record labelled windows from the boards' sensors, until Ctrl-C.",
    "import": "Turn timestamped logs and WAV files into recordings.",
    "train": "Train a model on recordings, and test it on a part that is held out.",
    "evaluate": "Test a model on the latest part of the recordings, beside simple rivals.",
    "infer": "Predict from the boards' sensors, as a line of JSON a window, until Ctrl-C.",
    "serve": "Run a fleet and a model with a live web page; without boards, a simulated machine.",
    "telemetry": "Stream the readings of the boards' sensors as CSV, until Ctrl-C.",
    "compress": "Compress a file's numbers, each within an error bound.",
    "decompress": "Restore the numbers that `compress` wrote.",
    "bench": "Compare codes on fleets, at equal stored bytes and under the same stragglers.",
    "reproduce": "Run the four papers' experiments, and draw their figures.",
}


class _LazyGroup(TyperGroup):
    """A group that lists placeholders, and swaps in the real command once one is chosen."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        """Import the chosen command, and return it with its name and its arguments."""
        name, placeholder, rest = super().resolve_command(ctx, args)
        if name is None:
            return name, placeholder, rest
        from .running import load_command

        return name, load_command(name), rest


app = typer.Typer(
    cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
for _name, _summary in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)


def _print_version() -> None:
    print(f"dotswarm {dotswarm.__version__}")


def _on_version(wanted: bool) -> None:
    if wanted:
        _print_version()
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_on_version, help="Show the version.")
    ] = False,
) -> None:
    """Make a fleet of cheap, unreliable boards act as one dependable computer."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command that `arguments` (by default `sys.argv`) names, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A board's name may be any text.
    if (sys.argv[1:] if arguments is None else arguments) == ["--version"]:
        _print_version()  # Without Typer's parser, which imports Pydantic to convert any value.
        sys.exit(0)
    app(arguments, prog_name="dotswarm")
