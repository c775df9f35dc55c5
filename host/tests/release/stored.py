"""Stores files with whichever dotswarm is installed, and reports what it answers from them."""

import dataclasses
import inspect
import json
import os
import pickle
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import dotswarm

from .interface import internal
from .outputs import FILE_COMMANDS, run, write_inputs

X = np.arange(120).reshape(24, 5) ** 2 % 23 - 11
Y = X @ [1, -2, 0, 3, 1] + 4
LABELS = np.where(Y > 4, "high", "low")
VIEWS = {"left": X[:, :2], "right": X[:, 2:]}
# Each system's usual variables, with the home folder as HOME, and the variables that override them.
SYSTEMS = {
    "Linux": ("linux", {}),
    "Linux with XDG": ("linux", {"XDG_CONFIG_HOME": "xdg/config", "XDG_CACHE_HOME": "xdg/cache"}),
    "macOS": ("darwin", {}),
    "Windows": ("win32", {"APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"}),
    "any, with DOTSWARM_": ("linux", {"DOTSWARM_CONFIG": "mine", "DOTSWARM_CACHE": "fetched"}),
}


def store(folder, scratch):
    """Fill a folder with one file of each kind that dotswarm stores."""
    write_inputs(scratch)
    for command in FILE_COMMANDS:
        if command.startswith(("record", "train")):
            run(command, scratch)
    for name in ("recordings.jsonl", "model.zip"):
        shutil.copy(scratch / name, folder)
    (folder / "model.pickle").write_bytes(pickle.dumps(dotswarm.load_model(folder / "model.zip")))
    for codec, error in (("rice", 0.01), ("bitzip", 0.01), ("raw", 0), ("auto", 0)):
        blob = dotswarm.compress(np.sin(np.arange(40.0)).reshape(8, 5), error, codec=codec)
        (folder / f"{codec}.dsz").write_bytes(blob)
    for thing in [*_fitted_models(), *_codes()]:
        (folder / f"{type(thing).__name__}.pickle").write_bytes(pickle.dumps(thing))
        if hasattr(thing, "save"):
            thing.save(folder / f"{type(thing).__name__}.zip")
    records = internal("_settings.records", "records")
    with mock.patch.dict(os.environ, DOTSWARM_CONFIG=str(folder)):
        board = records.Known("left", "serial", "COM3", "303a:1001:01")
        records.remember_board("abc000", board, "serial://")
        records.remember_key("serial", "01" * internal("_settings.keys", "keys").KEY_BYTES)
        records.remember_key("mqtt/lab", "")
        with mock.patch("secrets.token_hex", return_value="made-up"):
            records.broker_password("dotswarm@127.0.0.1:1883")
        records.remember_broker("mqtt://dotswarm@127.0.0.1:1883/lab")


def _fitted_models():
    small = {"embedding": 4, "hidden": (6,), "head": (6,), "steps": 100}
    with dotswarm.connect("emulator://?boards=4") as fleet:
        return [
            dotswarm.LinearRegression().fit(X, Y, fleet),
            dotswarm.Ridge(alpha=2.0, code=dotswarm.codes.Mds(stragglers=1)).fit(X, Y, fleet),
            dotswarm.LogisticRegression(C=0.01).fit(X, LABELS, fleet),
            dotswarm.KMeans(3).fit(X, fleet=fleet),
            dotswarm.MultiTaskClassifier(rounds=3).fit([X, -X], [LABELS] * 2, [fleet] * 2),
            dotswarm.FusionClassifier(**small).fit(VIEWS, LABELS),
            dotswarm.FusionRegressor(**small).fit(VIEWS, Y),
        ]


def _codes():
    for kind in (getattr(dotswarm.codes, name) for name in dotswarm.codes.__all__):
        if issubclass(kind, dotswarm.codes.Code) and not inspect.isabstract(kind):
            if "stragglers" in inspect.signature(kind).parameters:
                yield kind(stragglers=1)
            else:
                yield kind() if kind is dotswarm.codes.Uncoded else kind(redundancy=2)


def answers(path, scratch):
    """Open a stored file as a user would, and return what it gives, by name."""
    if path.suffix == ".dsz":
        array = dotswarm.decompress(path.read_bytes())
        return {"type": array.dtype.name, "values": repr(array.tolist())}  # To the last bit.
    if path.name == "records.json":
        return _from_records(path.parent)
    if path.name in ("recordings.jsonl", "model.zip", "model.pickle"):
        write_inputs(scratch)
        if path.suffix == ".pickle":
            pickle.loads(path.read_bytes()).save(scratch / "model.zip")
        else:
            shutil.copy(path, scratch)
        command = "infer" if path.stem == "model" else "train"
        report = run(next(one for one in FILE_COMMANDS if one.startswith(command)), scratch)
        return {key: value for key, value in report.items() if key != "time"}
    thing = dotswarm.load_model(path) if path.suffix == ".zip" else pickle.loads(path.read_bytes())
    found = _from_code(thing) if isinstance(thing, dotswarm.codes.Code) else _from_model(thing)
    return {"class": type(thing).__name__, **found}


def _from_code(code):
    with dotswarm.connect("emulator://?boards=6") as fleet:
        A = fleet.load(X, code)
        found = {"y": (A @ np.arange(5)).tolist(), "survives": A.survives, "bytes": A.stored_bytes}
    return found | {name: getattr(code, name) for name in inspect.signature(type(code)).parameters}


def _from_model(model):
    if isinstance(model, dotswarm.FusionClassifier | dotswarm.FusionRegressor):
        samples = VIEWS
    else:
        samples = [X, -X] if isinstance(model, dotswarm.MultiTaskClassifier) else X
    found = {
        name: type(value).__name__ if isinstance(value, dotswarm.codes.Code) else value
        for name, value in model.get_params().items()
    }
    for name in dir(model):
        if name in ("predict", "predict_proba", "decision_function"):
            found[name] = getattr(model, name)(samples)
        elif name.endswith("_") and not name.startswith("_") and name != "fitted_":
            found[name] = getattr(model, name)
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def _from_records(folder):
    records, keys = internal("_settings.records", "records"), internal("_settings.keys", "keys")
    with mock.patch.dict(os.environ, DOTSWARM_CONFIG=str(folder)):
        return dataclasses.asdict(records.read()) | {
            "known keys": [keys.known_key(fleet) for fleet in ("serial", "mqtt/lab", "espnow")],
            "ports": records.flashed_ports("serial", {"COM7": "303a:1001:01", "COM8": "1:2:3"}),
            "password": records.known_password("dotswarm@127.0.0.1:1883"),
        }


def folders_on(system, home):
    """Store a key as if on this system, and return where it went and where downloads would go."""
    platform, variables = SYSTEMS[system]
    variables = {"HOME": "", "USERPROFILE": "", **variables}
    records = internal("_settings.records", "records")
    folders = internal("_settings.folders", "folders")
    with (
        mock.patch.dict(os.environ, {k: str(home / v) for k, v in variables.items()}, clear=True),
        mock.patch.object(sys, "platform", platform),
    ):
        records.remember_key("serial", "")
        paths = [*filter(Path.is_file, home.rglob("*")), folders.cache_folder()]
    return [path.relative_to(home).as_posix() for path in paths]
