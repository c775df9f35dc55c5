"""Where dotswarm keeps what it downloads."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if folder := os.environ.get("DOTSWARM_CACHE"):
        return Path(folder).absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(base or Path.home() / ".cache", "dotswarm")
