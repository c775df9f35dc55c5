"""Rewrites the last section of docs/commands.md from the commands' own help.

After changing a command or an option, run `python tools/command_reference.py` in the environment.
"""

from collections import Counter
from typing import Any

import typer

from dotswarm._cli import app
from environment import ROOT

_PAGE = ROOT / "docs/commands.md"
_HEADING = "## Every option\n"
_TABLE_HEAD = "| Argument | Meaning | Default |", "|---|---|---|"


def commands() -> dict[str, Any]:
    """Return each subcommand of `dotswarm` by name, as Typer has built it."""
    group: Any = typer.main.get_command(app)
    context = typer.Context(group)
    return {
        name: group.resolve_command(context, [name])[1] for name in group.list_commands(context)
    }


def section() -> str:
    """Return Markdown with a table for each command, and one of the options that they share."""
    tables = {
        name: {_row(one): one.opts[0] for one in command.params if not one.hidden}
        for name, command in commands().items()
    }
    # An option may mean different things to different commands. Only its commonest row is shared.
    shared: dict[str, str] = {}
    counts = Counter(item for table in tables.values() for item in table.items())
    for (row, flag), count in counts.most_common():
        if count > 1 and flag.startswith("--"):
            shared.setdefault(flag, row)

    lines = [_HEADING, "<!-- Written by tools/command_reference.py. Edit the commands' help. -->"]
    for name, table in tables.items():
        own = [row for row, flag in table.items() if shared.get(flag) != row]
        others = ", ".join(f"`{flag}`" for row, flag in table.items() if row not in own)
        lines += [f"\n### dotswarm {name}\n", *_TABLE_HEAD, *own]
        if others:
            lines.append(f"\n[Shared options](#shared-options): {others}.")
    lines += ["\n### Shared options\n", *_TABLE_HEAD, *sorted(shared.values())]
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
