"""A fitted model on disk: a zip of `model.json` and .npy arrays. docs/fusion.md has the format."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._files.binary import check_unpacked, read_npy
from dotswarm._files.reading import read_bytes
from dotswarm._files.writing import as_npy, write_file
from dotswarm._nn.layers import Layer
from dotswarm._nn.network import POOLINGS, Network
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.sampling import Sampling

from .scales import Scale
from .tables import TableLayout

FORMAT, VERSION = "dotswarm fusion model", 2  # Version 1 has no table.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


@dataclass(frozen=True)
class Fitted:
    """Everything that fitting a fusion model produces, which is also what its file stores."""

    network: Network
    scales: list[Scale]
    names: list[str] | None  # Each view's board name. With None, view n belongs to board n.
    columns: list[list[str] | None]  # The column names of each view that was a data frame.
    meaning: dict[str, Any]  # How to read the outputs: their classes, or a centre and a unit.
    sampling: Sampling | None = None  # Set if the inputs are features of sensor windows.
    table: TableLayout | None = None  # Set if the views were columns of one table.

    @property
    def boards(self) -> Sequence[str | int]:
        """Each view's board, by name or else by number."""
        return self.names or range(len(self.scales))


def write(path: Path, kind: str, params: dict[str, Any], fitted: Fitted) -> None:
    """Save a model's kind, parameters and fitted state, atomically."""
    network, views = fitted.network, params.get("views")
    # A file names no fleet. One without a table stays at version 1, which the first release reads.
    params = {name: value for name, value in params.items() if name not in ("fleet", "views")}
    description = {
        "format": FORMAT,
        "version": VERSION if fitted.table else 1,
        "kind": kind,
        "params": {name: np.asarray(value).tolist() for name, value in params.items()},
        "pooling": network.pooling,
        "views": len(network.encoders),
        "layers": [len(network.encoders[0]), len(network.head)],
        "names": fitted.names,
        "columns": fitted.columns,
        "meaning": fitted.meaning,
        "sampling": fitted.sampling and asdict(fitted.sampling),
    }
    if fitted.table:
        description |= {"table": asdict(fitted.table), "view_columns": _plain(views)}
    arrays: dict[str, Array] = {}
    for view, scale in enumerate(fitted.scales):
        arrays |= {f"{view}/centre": scale.centre, f"{view}/unit": scale.unit}
    for owner, layers in [*enumerate(network.encoders), ("head", network.head)]:
        for index, layer in enumerate(layers):
            arrays |= {f"{owner}/weights{index}": layer.weights, f"{owner}/bias{index}": layer.bias}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(description, indent=2))
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), as_npy(array))
    write_file(path, stream.getvalue())


def read(path: Path, kinds: dict[str, set[str]]) -> tuple[str, dict[str, Any], Fitted]:
    """Load a model's kind, parameters and fitted state, or raise InputError.

    `kinds` maps each known kind of model to the keys that its `Fitted.meaning` must have.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            check_unpacked(sum(entry.file_size for entry in archive.infolist()), path)
            description = json.loads(archive.read("model.json"))
            _require(description["format"] == FORMAT)
            if description["version"] not in range(1, VERSION + 1):
                raise InputError(
                    f"{path} is of version {description['version']}, from a later dotswarm; "
                    "upgrade this one."
                )
            _require(set(description["meaning"]) == kinds[description["kind"]])
            params = {
                k: tuple(v) if isinstance(v, list) else v
                for k, v in dict(description["params"]).items()
            }
            params["views"] = description.get("view_columns")
            return description["kind"], params, _fitted(archive, description, path)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"{path} is not a dotswarm model, or is damaged. Save it again.") from None


def _fitted(archive: zipfile.ZipFile, description: dict[str, Any], path: Path) -> Fitted:
    def array(name: str, dimensions: int) -> Array:
        found = read_npy(archive.read(f"{name}.npy"), path)
        _require(found.dtype.kind == "f" and found.ndim == dimensions and not np.isnan(found).any())
        return found

    def stack(owner: object, count: int, inputs: int) -> list[Layer]:
        layers = [
            Layer(array(f"{owner}/weights{index}", 2), array(f"{owner}/bias{index}", 1))
            for index in range(count)
        ]
        sizes = pairwise([inputs, *(len(layer.bias) for layer in layers)])
        _require([layer.weights.shape[::-1] for layer in layers] == list(sizes))
        return layers

    views, (depth, head_depth) = range(description["views"]), description["layers"]
    pooling, names, meaning = (description[key] for key in ("pooling", "names", "meaning"))
    scales = [Scale(array(f"{view}/centre", 1), array(f"{view}/unit", 1)) for view in views]
    encoders = [stack(view, depth, len(scales[view].unit)) for view in views]
    (embedding,) = {len(layers[-1].bias) for layers in encoders}
    head = stack("head", head_depth, embedding * (len(views) if pooling == "concat" else 1))
    _require(pooling in POOLINGS and (names is None or len(names) == len(views)))
    _require(len(description["columns"]) == len(views))
    _require({np.size(values) for values in dict(meaning).values()} == {len(head[-1].bias)})
    sampling = Sampling(**description["sampling"]) if description.get("sampling") else None
    _require(sampling is None or names is not None)
    table = TableLayout(**description["table"]) if "table" in description else None
    if table is not None:
        _require([len(own) for own in table.views] == [len(scale.unit) for scale in scales])
        _require(all(index in range(table.width) for own in table.views for index in own))
        _require(table.names is None or len(table.names) == table.width)
    network = Network(encoders, head, pooling)
    return Fitted(network, scales, names, description["columns"], meaning, sampling, table)


def _plain(views: Any) -> Any:
    """Return a model's `views` parameter as JSON data."""
    if isinstance(views, Mapping):
        return {name: _plain([own])[0] for name, own in views.items()}
    if views is None:
        return None
    return [[int(one) if isinstance(one, Integral) else str(one) for one in own] for own in views]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
