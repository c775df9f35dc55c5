"""Installs conda-forge packages: `python conda.py FOLDER SPEC...`.

It runs as a process of its own, as it needs an event loop and the caller may already have one.
"""

import asyncio
import os
import sys

import rattler


async def install(folder: str, specs: list[str]) -> None:
    """Install the packages in `specs` and their dependencies into `folder`."""
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    await rattler.install(records, target_prefix=folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # Skips the interpreter's shutdown, during which rattler's threads still run.
