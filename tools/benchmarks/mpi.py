"""Bytes and time of compressed MPI messages. The arguments are the ranks, and a matrix's side.

Times are real, so use no more ranks than there are idle cores.
"""

import sys

from rig import mpi


def main(ranks: int = 2, side: int = 512) -> None:
    """Run the paper's four applications under mpiexec, and print their table."""
    print(mpi.run(ranks, "-m", "benchmarks.mpi_apps", str(side)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
