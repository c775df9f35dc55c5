"""Starts a Python script on several MPI ranks of this computer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_TOOLS = Path(__file__).parent.parent
_SECONDS = 600
# For Open MPI: more ranks than cores, also in a container, and no network beyond loopback.
_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OPENBLAS_NUM_THREADS": "1",
}


def is_installed() -> bool:
    """Say whether an `mpiexec` is on PATH."""
    return shutil.which("mpiexec") is not None


def run(ranks: int, *arguments: str | Path) -> str:
    """Run Python with these arguments on each rank, and return what the ranks print.

    An error on one rank ends all.
    """
    command = ["mpiexec", "-n", str(ranks), sys.executable, "-m", "mpi4py", *map(str, arguments)]
    return subprocess.check_output(
        command, cwd=_TOOLS, env=os.environ | _SETTINGS, text=True, timeout=_SECONDS
    )
