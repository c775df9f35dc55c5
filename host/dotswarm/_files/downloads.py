"""Files that are downloaded once, and checked before every use."""

from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from dotswarm._common.errors import LinkError
from dotswarm._common.progress import progress

from .writing import write_file

MAX_BYTES = 16 * 2**20


def cached(url: str, path: Path, fault: Callable[[bytes], str | None], remedy: str) -> bytes:
    """Return the contents of `path`, first downloading them from `url` if absent or faulty.

    `fault` describes what is wrong with some bytes, or returns None. A failed or faulty download
    raises a LinkError that ends with `remedy`.
    """
    try:
        if path.is_file() and fault(data := path.read_bytes()) is None:
            return data
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LinkError(
            f"Cannot keep a download at {path}: {error.strerror}; set DOTSWARM_CACHE."
        ) from None
    try:
        problem = fault(data := _download(url))
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()
        problem = f"did not come ({getattr(error, 'reason', None) or error})"
    if problem:
        raise LinkError(f"{url} {problem}; {remedy}.")
    write_file(path, data)
    return data


def _download(url: str) -> bytes:
    data = bytearray()
    with (
        urlopen(url, timeout=30) as response,
        progress("Downloading", response.length or MAX_BYTES, in_bytes=True) as advance,
    ):
        while len(data) < MAX_BYTES and (block := response.read(65536)):
            data += block
            advance(len(block))
    return bytes(data)
