"""Matrices and graphs as other programs save them, and the commands that read them."""

import csv
import gzip
import io
import json
from pathlib import Path

import networkx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from sklearn import linear_model
from sklearn.datasets import dump_svmlight_file

import dotswarm
from dotswarm._files import reading
from dotswarm._files.edge_columns import Choices
from dotswarm._files.graphs import read_graph
from dotswarm._files.hints import Hints

M = np.array([[1.5, 0, -2], [0, 0, 4e-7]])
SAVERS = {
    "npz": lambda file: np.savez_compressed(file, M),
    "sparse npz": lambda file: scipy.sparse.save_npz(file, scipy.sparse.csc_array(M)),
    "mat": lambda file: scipy.io.savemat(file, {"M": M, "note": "text"}, do_compression=True),
    "sparse mat": lambda file: scipy.io.savemat(file, {"M": scipy.sparse.csr_array(M)}),
    "mtx": lambda file: scipy.io.mmwrite(file, M),
    "sparse mtx": lambda file: scipy.io.mmwrite(file, scipy.sparse.coo_array(M)),
    "libsvm from 0": lambda file: dump_svmlight_file(M, [1, -1], file, comment="note"),
    "libsvm from 1": lambda file: dump_svmlight_file(M, [1, -1], file, zero_based=False),
}
MARKET = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content):
    Path("file").write_bytes(content.encode() if isinstance(content, str) else content)
    return Path("file")


def read(content):
    return reading.read_dense(saved(content), Hints()).values


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.slow
def test_each_format_reads_plain_or_gzipped_and_any_cut_raises_or_parses(kind):
    SAVERS[kind](stream := io.BytesIO())
    data = stream.getvalue()
    for content in (data, gzip.compress(data)):
        np.testing.assert_array_equal(read(content), M)
    for end in range(0, len(data), 61 if "mat" in kind else 7):
        try:
            assert read(data[:end]).ndim == 2
        except dotswarm.InputError:
            continue


def test_every_matrix_market_variant_reads_as_scipy_has_it(dataset):
    for path in dataset("find", "mtx_variants/SOURCE.txt").parent.glob("*.mtx*"):
        if "complex" in path.name:
            with pytest.raises(dotswarm.InputError, match="is complex"):
                reading.read_dense(path, Hints())
        else:
            expected = scipy.sparse.coo_array(scipy.io.mmread(path)).toarray()
            np.testing.assert_array_equal(reading.read_dense(path, Hints()).values, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MARKET + "99999999999 99999999999 1\n1 1 1\n", "declares the shape"),
        (MARKET + "9 9 99999999999\n1 1 1\n", "do not fit"),
        (MARKET.replace("coordinate", "array") + "999999 999999\n1\n", "do not fit"),
        (MARKET + "2 2 1\n1 1 1,5\n", "line 3"),
        (MARKET + "2 2 1\n3 1 1\n", "not valid"),
        ("```\n" + MARKET + "2 2 1\n1 1 1\n", "not valid"),
        ("1 99999999999:1\n", "up to 10,000,000"),
        ("1 99999999:1\n", "declares the shape"),
        ("1 1:2\n1 2:x\n", "line 2"),
        ("1 1:2 1:3\n", "line 1.*an index comes twice"),
        pytest.param(gzip.compress(b"1,2\n" * 99)[:-9], "damaged gzip", id="cut gzip"),
        (b"MATLAB 7.3".ljust(126) + b"IM", "-v7"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(content, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        read(content)


@pytest.mark.slow
def test_a_mat_file_that_crashes_scipy_is_only_refused():
    scipy.io.savemat(stream := io.BytesIO(), {"M": M})
    data = bytearray(stream.getvalue())
    data[177] = 0x55  # The type of the numbers.
    with pytest.raises(dotswarm.InputError, match="not a valid"):
        read(data)


def test_gzip_cannot_pass_the_limit_and_one_of_many_arrays_is_named(monkeypatch):
    np.savez("two.npz", X=M, y=[1, 2])
    with pytest.raises(dotswarm.InputError, match=r"two\.npz:X"):
        reading.read_dense(Path("two.npz"), Hints())
    assert reading.read_dense(Path("two.npz:y"), Hints()).values.tolist() == [1, 2]
    monkeypatch.setattr(reading, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(dotswarm.InputError, match="over the limit"):
        read(gzip.compress(b"1,2\n" * 999))


@pytest.mark.parametrize(
    "text",
    [
        "007,b,1.5\nb,#c,2\n",
        "# A graph\n# FromNodeId\tToNodeId\n007\tb\t1.5\nb\t#c\t2\n",
        "My graph;;\nvon;nach;weight\n007;b;1,5\n;;\nb;#c;2\n",
        ",weight,target,source\n0,1.5,b,007\n1,2,#c,b\n",
        "007 b {'weight': 1.5}\nb #c {'colour': 3, 'weight': 2}\n",
        "007 b 1\nb #c 2\n007 b 0.5",
    ],
)
def test_edge_lists_keep_their_names_as_text(text):
    graph = read_graph(saved(text), Hints(), Choices())
    assert graph.nodes == ["007", "b", "#c"]
    assert graph.links.toarray().tolist() == [[0, 1.5, 0], [0, 0, 2], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("who,whom\na,b\nb,c\n", "line 1.*--no-header"),
        ("source,target,year\na,b,1999\n", "--weight 3"),
        ("a,b\nb,c,1\nc,a\n", "line 2 has 3"),
        ("a,b,1\nb,a,-1\n", "line 2.*negative"),
        ("source,target\n", "no edges"),
    ],
)
def test_a_doubtful_edge_list_names_the_line_or_the_flag(text, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        read_graph(saved(text), Hints(), Choices())


def test_pagerank_writes_names_that_are_no_formulas_best_first(cli):
    edges = [("=1+1", "New York"), ("New York", "-5"), ("a,b", "New York"), ("-5", "-5")]
    with open("edges.csv", "w", newline="") as file:
        csv.writer(file).writerows([("from", "to"), *edges])
    Path("liked").write_text("New York\n=1+1\n")
    status, output, notes = cli(
        "pagerank", "edges.csv", "--undirected", "--personalization", "liked"
    )
    liked = {"New York": 1, "=1+1": 1}
    theirs = networkx.pagerank(
        networkx.Graph(edges), personalization=liked, tol=1e-12, max_iter=999
    )
    header, *rows = csv.reader(io.StringIO(output))
    assert (status, header, "line 1 (a header)" in notes) == (0, ["node", "score"], True)
    assert [name for name, _ in rows] == ["New York", "-5", "'=1+1", "a,b"]
    np.testing.assert_allclose([float(x) for _, x in rows], sorted(theirs.values())[::-1], 1e-6)


def test_fit_finds_its_target_and_lines_up_a_test_file(cli):
    X = np.random.default_rng(0).integers(0, 9, (60, 2))
    kinds = np.where(X @ [1, -1] > 0, "cat", "dog")
    for name, order in (("train.csv", [0, 1, 2]), ("test.csv", [2, 0, 1])):
        table = np.vstack([["kind", "a", "@b"], np.column_stack([kinds, X])])
        np.savetxt(name, table[:, order], "%s", ",")
    status, output, notes = cli("fit", "train.csv", "--target", "kind", "--test", "test.csv")
    header, *rows = csv.reader(io.StringIO(output))
    assert (status, header, rows[2][0]) == (0, ["feature", "class dog"], "'@b")
    right = linear_model.LogisticRegression().fit(X, kinds).score(X, kinds)
    assert f"test.csv: accuracy {right:.2%}" in notes

    np.savez("both.npz", X=X, y=X @ [2, 3] + X[:, 0] % 2)
    found = json.loads(cli("fit", "both.npz:X", "both.npz:y", "--alpha", 9, "--json")[1])
    theirs = linear_model.Ridge(9).fit(X, X @ [2, 3] + X[:, 0] % 2)
    np.testing.assert_allclose(found["coef"], theirs.coef_, 1e-3)


def test_libsvm_indices_may_come_in_any_order():
    Path("file").write_text("1 10:1 2:2 # 1:5\n\n-1 qid:7 3:4 1:3\n")
    table = reading.read_dense(Path("file"), Hints())
    assert table.values.tolist() == [[0, 2, *[0] * 7, 1], [3, 0, 4, *[0] * 7]]
    assert table.targets.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("separator", "mark", "gap", "header"),
    [
        (",", ".", "", False),
        (";", ",", "n/a", False),
        ("  ", ".", "nan", False),
        (",", ".", "", True),
    ],
)
def test_very_long_lines_give_the_same_values_as_short_ones(separator, mark, gap, header):
    values = np.random.default_rng(0).integers(-9999, 9999, (2, 30_000)) / 100
    values[0, 5:9] = np.nan
    rows = [[f"c{n}" for n in range(30_000)]] * header + values.tolist()
    text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
    Path("file").write_text(text.replace(".", mark).replace("nan", gap))
    np.testing.assert_array_equal(reading.read_file(Path("file"), Hints(gaps=True)).values, values)


def test_a_fault_in_a_very_long_line_is_refused_with_its_place():
    with pytest.raises(dotswarm.InputError, match="line 2, column 40001"):
        read("12.5," * 40_000 + "1\n" + "12.5," * 40_000 + "nan\n")
