"""docs/papers.md accounts for all of each paper, and its paths lead to the code."""

import re

import pytest

from environment import ROOT

# The numbers of each paper's algorithms, figures and tables, in the page's order.
PAPERS = {
    "edge": {"Algorithm": "123456", "Figure": "1234"},
    "linear": {"Algorithm": "1", "Figure": "1234", "Table": "1"},
    "fedocs": {"Algorithm": "1", "Figure": "12", "Table": "I"},
    "compression": {"Figure": "12345"},
}


def rows_of(paper):
    page = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    tables = re.findall(r"\| In the paper \| Where it lives \|\n.*\n((?:\|.*\n)+)", page)
    return re.findall(r"\| (.*) \| (.*) \|", dict(zip(PAPERS, tables, strict=True))[paper])


@pytest.mark.parametrize("paper", PAPERS)
def test_each_algorithm_figure_and_table_has_a_row(paper):
    subjects = " ".join(subject for subject, _ in rows_of(paper))
    wanted = {f"{kind} {number}" for kind, numbers in PAPERS[paper].items() for number in numbers}
    assert wanted - set(re.findall(r"(?:Algorithm|Figure|Table) \w+", subjects)) == set()


@pytest.mark.parametrize("paper", PAPERS)
def test_each_path_exists(paper):
    for _, place in rows_of(paper):
        folder = package = ROOT / "host/dotswarm"
        for name in re.findall(r"`([\w/]+(?:\.py|/))`", place):
            if "/" in name:
                folder = package if name.startswith("_") else ROOT
            assert (folder / name).exists(), name
            folder = (folder / name).parent
