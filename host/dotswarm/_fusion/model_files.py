"""A fitted model on disk: a zip of `model.json` and .npy arrays. docs/fusion.md has the format."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._files.binary import check_unpacked, read_npy
from dotswarm._files.reading import read_bytes
from dotswarm._files.writing import as_npy, write_file
from dotswarm._nn.layers import Layer
from dotswarm._nn.network import POOLINGS, Network
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.sampling import Sampling
from dotswarm_protocol import encoders, watches

from .fitted import Fitted, FittedDetector, FittedViews
from .limits import Limits
from .scales import Scale
from .tables import TableLayout

FORMAT = "dotswarm fusion model"
VERSION = 3  # Version 2 adds a table, and 3 a detector, a hop and frames.
DETECTOR = "AnomalyDetector"
_Reader: TypeAlias = Callable[[str, int], Array]  # From an array's name and its dimensions.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OverflowError,
    TypeError,
    ValueError,
    RuntimeError,
)


def write(path: Path, kind: str, params: dict[str, Any], fitted: Fitted | FittedDetector) -> None:
    """Save a model's kind, parameters and fitted state, atomically."""
    views = params.get("views")
    # A file names no fleet. It has the lowest version that holds it, for earlier releases' sake.
    params = {name: value for name, value in params.items() if name not in ("fleet", "views")}
    sampling = asdict(fitted.sampling) if fitted.sampling else {}
    is_plain = sampling.get("hop") == sampling.get("window") and not sampling.get("frames")
    if is_plain:
        sampling = {
            name: value for name, value in sampling.items() if name not in ("hop", "frames")
        }
    description = {
        "format": FORMAT,
        "version": 3 if kind == DETECTOR or not is_plain else 2 if fitted.table else 1,
        "kind": kind,
        "params": {name: np.asarray(value).tolist() for name, value in params.items()},
        "views": len(fitted.scales),
        "names": fitted.names,
        "columns": fitted.columns,
        "channels": fitted.channels,
        "sampling": sampling or None,
    }
    if fitted.table:
        description |= {"table": asdict(fitted.table), "view_columns": _plain(views)}
    arrays: dict[str, Array] = {}
    for view, scale in enumerate(fitted.scales):
        arrays |= {f"{view}/centre": scale.centre, f"{view}/unit": scale.unit}
    if isinstance(fitted, FittedDetector):
        description |= {name: getattr(fitted, name) for name in ("smoothing", "threshold", "label")}
        description["patience"] = [own.tolist() for own in fitted.patience]
    else:
        _describe_network(fitted, description, arrays)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(description, indent=2))
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), as_npy(array))
    write_file(path, stream.getvalue())


def read(
    path: Path, kinds: dict[str, set[str]]
) -> tuple[str, dict[str, Any], Fitted | FittedDetector]:
    """Load a model's kind, parameters and fitted state, or raise InputError.

    `kinds` maps each kind of fusion model to the keys that its `Fitted.meaning` must have.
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
            params = {
                k: tuple(v) if isinstance(v, list) else v
                for k, v in dict(description["params"]).items()
            }
            params["views"] = description.get("view_columns")
            kind, array = description["kind"], partial(_array, archive, path)
            views = _views(array, description)
            if kind == DETECTOR:
                return kind, params, _detector(views, description)
            _require(set(description["meaning"]) == kinds[kind])
            return kind, params, _fusion(array, views, description)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"{path} is not a dotswarm model, or is damaged. Save it again.") from None


def _describe_network(
    fitted: Fitted, description: dict[str, Any], arrays: dict[str, Array]
) -> None:
    """Add what only a classifier or a regressor has to a file's description and arrays."""
    network = fitted.network
    description |= {
        "pooling": network.pooling,
        "layers": [len(network.encoders[0]), len(network.head)],
        "meaning": fitted.meaning,
        "events": list(fitted.events),
    }
    for owner, layers in [*enumerate(network.encoders), ("head", network.head)]:
        for index, layer in enumerate(layers):
            arrays |= {f"{owner}/weights{index}": layer.weights, f"{owner}/bias{index}": layer.bias}
    if fitted.limits and fitted.examples is not None:
        description["patience"] = [own.patience.tolist() for own in fitted.limits]
        arrays["examples"] = fitted.examples
        for view, limits in enumerate(fitted.limits):
            arrays |= {f"{view}/low": limits.low, f"{view}/high": limits.high}


def _views(array: _Reader, description: dict[str, Any]) -> FittedViews:
    """Read and check what every kind of model has."""
    views, names = range(description["views"]), description["names"]
    scales = [Scale(array(f"{view}/centre", 1), array(f"{view}/unit", 1)) for view in views]
    _require(all(one.centre.shape == one.unit.shape and (one.unit > 0).all() for one in scales))
    _require(len(description["columns"]) == len(names or views) == len(views) > 0)
    sampling = Sampling(**description["sampling"]) if description.get("sampling") else None
    _require(sampling is None or names is not None)
    _require(all(isinstance(name, str) for name in names or ()))
    table = TableLayout(**description["table"]) if "table" in description else None
    if table is not None:
        _require([len(own) for own in table.views] == [len(scale.unit) for scale in scales])
        _require(all(index in range(table.width) for own in table.views for index in own))
        _require(table.names is None or len(table.names) == table.width)
    found = FittedViews(
        scales=scales,
        names=names,
        columns=description["columns"],
        sampling=sampling,
        table=table,
        channels=description.get("channels"),
    )
    counts = [len(scale.unit) / found.features_per_channel for scale in scales]
    for name in ("channels", "patience"):  # Each has a list for each view, or may have None.
        if description.get(name) is not None:
            pairs = zip(description[name], counts, strict=True)
            _require(all(own is None or len(own) == channels for own, channels in pairs))
    return found


def _patience(description: dict[str, Any]) -> list[Array]:
    return [np.array(own, np.int64).clip(0, watches.NEVER) for own in description["patience"]]


def _detector(views: FittedViews, description: dict[str, Any]) -> FittedDetector:
    smoothing, threshold = int(description["smoothing"]), float(description["threshold"])
    _require(0 < smoothing <= watches.MAX_LENGTH and 0 <= threshold <= encoders.MAX_INPUT)
    return FittedDetector(
        **vars(views),
        smoothing=smoothing,
        threshold=threshold,
        patience=_patience(description),
        label=str(description["label"]),
    )


def _fusion(array: _Reader, views: FittedViews, description: dict[str, Any]) -> Fitted:
    def stack(owner: object, count: int, inputs: int) -> list[Layer]:
        layers = [
            Layer(array(f"{owner}/weights{index}", 2), array(f"{owner}/bias{index}", 1))
            for index in range(count)
        ]
        sizes = pairwise([inputs, *(len(layer.bias) for layer in layers)])
        _require([layer.weights.shape[::-1] for layer in layers] == list(sizes))
        return layers

    (depth, head_depth), scales = description["layers"], views.scales
    pooling, meaning = description["pooling"], description["meaning"]
    stacks = [stack(view, depth, len(scale.unit)) for view, scale in enumerate(scales)]
    (embedding,) = {len(layers[-1].bias) for layers in stacks}
    head = stack("head", head_depth, embedding * (len(scales) if pooling == "concat" else 1))
    _require(pooling in POOLINGS)
    _require({np.size(values) for values in dict(meaning).values()} == {len(head[-1].bias)})
    network, events = Network(stacks, head, pooling), tuple(description.get("events", ()))
    fitted = Fitted(**vars(views), network=network, meaning=meaning, events=events)
    if "patience" not in description:
        return fitted
    limits = [
        Limits(array(f"{view}/low", 1), array(f"{view}/high", 1), patience)
        for view, patience in enumerate(_patience(description))
    ]
    for own, scale in zip(limits, scales, strict=True):
        _require(own.low.shape == own.high.shape == scale.unit.shape)
        _require(bool((own.low < own.high).all()))
    examples = array("examples", 3)
    _require(examples.shape[::2] == (len(scales), embedding) and examples.size > 0)
    return replace(fitted, limits=limits, examples=examples)


def _array(archive: zipfile.ZipFile, path: Path, name: str, dimensions: int) -> Array:
    found = read_npy(archive.read(f"{name}.npy"), path)
    is_typed = found.dtype == np.uint8 if name == "examples" else found.dtype.kind == "f"
    _require(is_typed and found.ndim == dimensions and not np.isnan(found).any())
    return found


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
