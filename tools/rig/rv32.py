"""The check with which a benchmark starts if it needs rv32://."""

import os
import sys

from dotswarm import LinkError
from dotswarm._simulation.rv32.processor import shared_processor


def require_rv32() -> None:
    """End the program if rv32:// is not built. That is a failure only in CI."""
    try:
        shared_processor()
    except LinkError as error:
        print(f"Not measured: {error}")
        sys.exit(1 if os.environ.get("CI") else 0)
