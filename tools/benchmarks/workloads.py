"""Real work on emulated fleets with one board dead and one slow, beside the usual libraries."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import networkx
import numpy as np
from scipy.sparse import linalg
from sklearn import cluster, linear_model
from sklearn.datasets import load_svmlight_files

import dotswarm

from . import datasets
from .targets import Targets


@contextmanager
def troubled(boards: int = 8) -> Iterator[dotswarm.Fleet]:
    """Yield an emulated fleet with one dead board and one slow one."""
    with dotswarm.connect(f"emulator://?key=on&boards={boards}&dead=5&speeds=1,0.2") as fleet:
        yield fleet


def pagerank(targets: Targets) -> None:
    """Check PageRank against networkx, on a real graph."""
    graph = networkx.read_weighted_edgelist(
        datasets.find("email_eu_core/email-Eu-core.csv"), create_using=networkx.DiGraph
    )
    theirs = np.array(list(networkx.pagerank(graph, tol=1e-14, max_iter=999).values()))
    with troubled() as fleet:
        ours = dotswarm.pagerank(networkx.to_scipy_sparse_array(graph), fleet)
    error = np.abs(ours.scores - theirs).sum()
    moved = np.count_nonzero(np.argsort(-ours.scores)[:100] != np.argsort(-theirs)[:100])
    print(
        f"PageRank, {ours.steps} steps: {error:.1e} from networkx {targets.at_most(error, 1e-6)}, "
        f"{moved} of the top 100 moved {targets.at_most(int(moved), 0)}"
    )


def solvers(targets: Targets) -> None:
    """Check SciPy's `lsqr` and `eigsh` on a loaded matrix, and `lu`, on real matrices."""
    X, b = datasets.suitesparse("ash219"), np.random.default_rng(0).normal(size=219)
    with troubled() as fleet:
        ours, theirs = (
            linalg.lsqr(A, b, atol=1e-9, btol=1e-9)[0] for A in (fleet.load(X, bits=32), X)
        )
    errors = {"lsqr, ash219": np.abs(ours - theirs).max() / np.abs(theirs).max()}
    X = datasets.suitesparse("bcspwr10")
    start = np.random.default_rng(0).normal(size=X.shape[0])
    with troubled(16) as fleet:
        ours = linalg.eigsh(fleet.load(X, bits=32), 3, v0=start, tol=1e-7)[0]
    errors["eigsh, bcspwr10"] = np.abs(ours / linalg.eigsh(X, 3, v0=start)[0] - 1).max()
    X = datasets.suitesparse("west0067").toarray()
    with troubled() as fleet:
        P, L, U = dotswarm.lu(X, fleet)
    errors["LU, west0067"] = np.linalg.norm(P @ L @ U - X) / np.linalg.norm(X)
    for name, error in errors.items():
        print(f"{name}: relative error {error:.1e} {targets.at_most(error, 1e-6)}")


def logistic(targets: Targets) -> None:
    """Check logistic regression's accuracy against scikit-learn's."""
    for names in (
        ["agaricus/agaricus.txt.train", "agaricus/agaricus.txt.test"],
        ["heart_scale/heart_scale"] * 2,
    ):
        X, y, X_test, y_test = load_svmlight_files([str(datasets.find(name)) for name in names])
        X, X_test = X.toarray(), X_test.toarray()
        theirs = linear_model.LogisticRegression(tol=1e-9, max_iter=9999).fit(X, y)
        with troubled() as fleet:
            ours = dotswarm.LogisticRegression().fit(X, y, fleet)
        scores = [100 * model.score(X_test, y_test) for model in (ours, theirs)]
        apart = np.linalg.norm(ours.coef_ - theirs.coef_) / np.linalg.norm(theirs.coef_)
        print(
            f"Logistic, {names[1]}: {scores[0]:.2f}% in {ours.n_iter_} steps; scikit-learn "
            f"{scores[1]:.2f}% {targets.at_most(abs(scores[0] - scores[1]), 0.5)}; "
            f"weights {apart:.2%} apart"
        )


def kmeans(targets: Targets) -> None:
    """Check the inertia of k-means against scikit-learn's, from the same start."""
    X = datasets.mfeat("kar")
    start = X[np.random.default_rng(0).choice(len(X), 10, replace=False)]
    with troubled() as fleet:
        ours = dotswarm.KMeans(10, init=start).fit(X, fleet=fleet)
    apart = abs(ours.inertia_ / cluster.KMeans(10, init=start, n_init=1).fit(X).inertia_ - 1)
    print(f"k-means, mfeat-kar: inertia {apart:.4%} apart {targets.at_most(apart, 0.01)}")


def main(names: list[str]) -> None:
    """Run the named workloads, or all of them."""
    targets, checked = Targets(), [pagerank, solvers, logistic, kmeans]
    for work in [one for one in checked if one.__name__ in names] or checked:
        with datasets.optional():
            work(targets)
    targets.exit()


if __name__ == "__main__":
    main(sys.argv[1:])
