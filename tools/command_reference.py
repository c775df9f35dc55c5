"""Rewrites the last section of docs/commands.md from the commands' own help.

After changing a command or an option, run `python tools/command_reference.py` in the environment.
"""

from typing import Any

import typer

from dotswarm._cli import app
from environment import ROOT

_PAGE = ROOT / "docs/commands.md"
_HEADING = "## Every option\n"


def commands() -> dict[str, Any]:
    """Return each subcommand of `dotswarm` by name, as Typer has built it."""
    group: Any = typer.main.get_command(app)
    context = typer.Context(group)
    return {
        name: group.resolve_command(context, [name])[1] for name in group.list_commands(context)
    }


def section() -> str:
    """Return Markdown with a table of arguments and options for each command."""
    lines = [_HEADING, "<!-- Written by tools/command_reference.py. Edit the commands' help. -->"]
    for name, command in commands().items():
        lines += [f"\n### dotswarm {name}\n", "| Argument | Meaning | Default |", "|---|---|---|"]
        lines += [_row(parameter) for parameter in command.params if not parameter.hidden]
    return "\n".join(lines) + "\n"


def _row(parameter: Any) -> str:
    names = [*parameter.opts, *parameter.secondary_opts]
    if parameter.param_type_name == "argument":
        names = [parameter.metavar or parameter.name.upper()]
    default = parameter.default
    cells = [
        ", ".join(f"`{name}`" for name in names),
        " ".join((parameter.help or "").split()).replace("|", r"\|"),
        "" if default is None or default is False or default == "" else f"`{default}`",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    before = _PAGE.read_text(encoding="utf-8").partition(_HEADING)[0].rstrip()
    _PAGE.write_text(f"{before}\n\n{section()}", encoding="utf-8", newline="\n")
