"""Fusion models on one table, and on views whose rows and columns have names."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import dotswarm

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["t1", "l1", "t2"])
TABLE = TABLE.assign(place="hall").set_index(np.arange(50) * 10)
LABELS = TABLE.t1 > TABLE.t2
COLUMNS = {"b1": ["t1", "l1"], "b0": ["t2"]}
VIEWS = {board: TABLE[columns] for board, columns in COLUMNS.items()}


def model(**params):
    return dotswarm.FusionClassifier(4, hidden=(), head=(), steps=10, **params)


EXPECTED = (
    model()
    .fit([view.to_numpy() for view in VIEWS.values()], LABELS)
    .transform(list(VIEWS.values()))
)


@pytest.mark.parametrize("views", [COLUMNS, [[0, 1], [-2]], [TABLE.columns[:2], np.array([2])]])
def test_a_table_gives_the_model_of_its_views_also_from_a_file(views, tmp_path):
    model(views=views).fit(TABLE, LABELS).save(tmp_path / "m")
    loaded = dotswarm.load_model(tmp_path / "m")
    for given in (TABLE, TABLE[["t2", "l1", "t1"]], TABLE.assign(place=0).to_numpy()):
        np.testing.assert_array_equal(loaded.transform(given), EXPECTED)
    np.testing.assert_array_equal(loaded.fit(TABLE, LABELS).transform(TABLE), EXPECTED)
    with pytest.raises(dotswarm.InputError, match="no columns named 'l1'"):
        loaded.predict(TABLE.drop(columns="l1"))


def test_a_tables_views_go_to_their_boards_and_one_may_be_left_out():
    fitted = model(views=COLUMNS).fit(TABLE, LABELS).set_params(fleet="emulator://?boards=1")
    with pytest.warns(dotswarm.MissingBoardsWarning, match="b1"):
        pooled = fitted.transform(TABLE)
    np.testing.assert_array_equal(pooled, fitted.transform({"b0": VIEWS["b0"]}))


def test_views_are_matched_to_each_other_and_to_training_by_name(tmp_path):
    jumbled = {"b1": VIEWS["b1"], "b0": VIEWS["b0"][::-1]}
    fitted = model().fit(jumbled, LABELS.sort_values())
    fitted.set_params(fleet="emulator://?").save(tmp_path / "m")
    description = json.loads(zipfile.Path(tmp_path / "m", "model.json").read_bytes())
    assert (description["version"], {"fleet", "views"} & set(description["params"])) == (1, set())
    loaded = dotswarm.load_model(tmp_path / "m")
    np.testing.assert_array_equal(loaded.transform(jumbled | {"b1": TABLE[["l1", "t1"]]}), EXPECTED)
    with pytest.raises(dotswarm.InputError, match="'t2' is only in view 0; 'l1' is only in"):
        loaded.predict(jumbled | {"b1": TABLE[["t1", "t2"]]})
    with pytest.raises(dotswarm.InputError, match="491 is only in view 1"):
        loaded.predict(jumbled | {"b0": VIEWS["b0"].rename({490: 491})})


def test_a_regressors_outputs_are_scored_by_name():
    fitted = dotswarm.FusionRegressor(4, steps=10).fit(VIEWS, TABLE[["t1", "t2"]])
    assert fitted.score(VIEWS, TABLE[["t2", "t1"]]) == fitted.score(VIEWS, TABLE[["t1", "t2"]])
