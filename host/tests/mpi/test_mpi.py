"""`dotswarm.mpi` under a real mpiexec."""

import re
from pathlib import Path

import pytest

import dotswarm


def test_on_four_ranks_every_value_arrives_within_its_bound(mpiexec):
    output = mpiexec(4, Path(__file__).with_name("ranks.py"))
    assert sorted(re.findall(r"rank (\d) passed", output)) == list("0123")


def test_the_papers_applications_give_numpys_answers_on_four_ranks(mpiexec):
    output = mpiexec(4, "-m", "benchmarks.mpi_apps", "--check")
    assert output.count("agrees with NumPy") == 4


def test_something_other_than_a_communicator_is_refused():
    with pytest.raises(dotswarm.InputError, match=r"MPI\.COMM_WORLD"):
        dotswarm.mpi.CompressedComm(None, 1e-3)
