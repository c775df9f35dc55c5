"""Where dotswarm keeps its files."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Return the folder for downloads, which can be fetched again."""
    return _folder("DOTSWARM_CACHE", "XDG_CACHE_HOME", "LOCALAPPDATA", ".cache")


def config_folder() -> Path:
    """Return the folder for what `flash` and `broker` must remember."""
    return _folder("DOTSWARM_CONFIG", "XDG_CONFIG_HOME", "APPDATA", ".config")


def _folder(own: str, unix: str, windows: str, in_home: str) -> Path:
    if folder := os.environ.get(own):
        return Path(folder).absolute()
    return Path(
        os.environ.get(unix) or os.environ.get(windows) or Path.home() / in_home, "dotswarm"
    )
