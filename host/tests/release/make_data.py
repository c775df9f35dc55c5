"""Records `data/` from the release. README.md says how to run it."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import dotswarm

from . import interface, outputs, stored
from .facts import DATA


def write(name, mapping):
    """Write a JSON object with one entry on each line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())
    (DATA / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main(scratch):
    from dotswarm.processes.group import ProcessGroup

    from rig.usb import UsbBoard

    def empty():
        return Path(tempfile.mkdtemp(dir=scratch))

    for name in [name for name in os.environ if name.startswith("DOTSWARM_")]:
        del os.environ[name]
    os.environ["DOTSWARM_CONFIG"] = str(empty())
    shutil.rmtree(DATA, ignore_errors=True)
    (DATA / "stored").mkdir(parents=True)

    write("api", interface.describe_api())
    defined = {name: one for name, one in interface.exports().items() if callable(one)}
    write("modules", {name: export.__module__ for name, export in defined.items()})
    write("commands", interface.describe_commands())
    write("urls", interface.describe_urls())
    write("folders", {system: stored.folders_on(system, empty()) for system in stored.SYSTEMS})

    stored.store(DATA / "stored", empty())
    files = sorted((DATA / "stored").iterdir())
    write("answers", {path.name: stored.answers(path, empty()) for path in files})

    keys = outputs.keys_of_file_commands(empty()) | outputs.keys_of_reproduce(empty())
    keys |= outputs.keys_of_services(empty())
    with closing(ProcessGroup()) as group, closing(UsbBoard(group, 0, "ESP32-C3", False)) as board:
        write("json_keys", keys | outputs.keys_of_flash(empty(), board.port))


if __name__ == "__main__":
    if hasattr(dotswarm, "_moved"):
        sys.exit(f"{dotswarm.__file__} is not the release. Run this with the release's Python.")
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
