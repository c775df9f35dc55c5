"""The service's models, and which of them is in use. They are kept in its folder."""

import hashlib
import json
import re
import threading
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from dotswarm._common.errors import InputError
from dotswarm._files.reading import read_bytes
from dotswarm._files.writing import write_file
from dotswarm._fusion.detector import AnomalyDetector
from dotswarm._fusion.models import FusionClassifier, load_sensing_model

FORMAT, VERSION = "dotswarm service", 1
_NAME = re.compile("[a-z0-9-]+")


@dataclass(frozen=True)
class StoredModel:
    """What the page shows of one model, whose file is `models/NAME.zip`."""

    name: str
    kind: str  # "classifier" or "alarm".
    labels: list[str]
    added: float  # In seconds since 1970.
    origin: str  # In words.
    evaluation: dict[str, Any] | None = None  # As `dotswarm evaluate --json` writes it.
    notes: list[str] = field(default_factory=list)  # The warnings of its training.


@dataclass(frozen=True)
class _Index:
    """The contents of service.json."""

    simulated: bool
    models: list[StoredModel] = field(default_factory=list)  # The oldest first.
    chosen: str | None = None
    given: str = ""  # The SHA-256 of the model that the command line last named.


class Models:
    """The models in a service's folder. Any thread may use them."""

    def __init__(self, folder: Path, is_simulated: bool) -> None:
        """Read the folder's index, or raise InputError if it is of the other kind of fleet."""
        self._path, self._folder = folder / "service.json", folder / "models"
        self._lock = threading.RLock()
        self.is_new = not self._path.exists()
        self._index = _Index(is_simulated) if self.is_new else _read_index(self._path)
        if self._index.simulated != is_simulated:
            owner = "the simulated machine" if self._index.simulated else "a fleet of its own"
            raise InputError(f"The folder {folder} belongs to {owner}. Name another --folder.")

    @property
    def stored(self) -> list[StoredModel]:
        """Every model, the newest first."""
        return self._index.models[::-1]

    @property
    def chosen(self) -> str | None:
        """The name of the model that is to be used, if any."""
        return self._index.chosen

    def load(self, name: str) -> FusionClassifier | AnomalyDetector:
        """Read a stored model, or raise InputError."""
        if not any(one.name == name for one in self._index.models):
            raise InputError(f"There is no model {name!r}. Choose one of the list.")
        return load_sensing_model(self._file(name))

    def choose(self, name: str | None) -> None:
        """Remember which model is in use."""
        self._update(chosen=name)

    def add(
        self,
        model: FusionClassifier | AnomalyDetector,
        origin: str,
        evaluation: dict[str, Any] | None = None,
        notes: list[str] | None = None,
        name: str | None = None,
    ) -> str:
        """Store a model, and return its name, which is the next free `model-N` unless given."""
        if isinstance(model, AnomalyDetector):
            kind, labels = "alarm", [model.fitted_.label]
        else:
            kind, labels = "classifier", [str(label) for label in model.classes_]
        with self._lock:
            name = name or self._free_name()
            make_folder(self._folder)
            model.save(self._file(name))
            stored = StoredModel(name, kind, labels, time.time(), origin, evaluation, notes or [])
            others = [one for one in self._index.models if one.name != name]
            self._update(models=[*others, stored])
        return name

    def was_given(self, path: Path) -> bool:
        """Say whether a file is the model that the command line named last time."""
        return _digest(path) == self._index.given

    def adopt(self, path: Path, model: FusionClassifier | AnomalyDetector) -> None:
        """Store the model that the command line has named, and choose it."""
        self._update(chosen=self.add(model, f"From {path.name}"), given=_digest(path))

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.zip"

    def _free_name(self) -> str:
        number, taken = 1, {one.name for one in self._index.models}
        while (name := f"model-{number}") in taken or self._file(name).exists():
            number += 1
        return name

    def _update(self, **changes: Any) -> None:
        with self._lock:
            index = replace(self._index, **changes)
            content = {"format": FORMAT, "version": VERSION} | asdict(index)
            write_file(self._path, json.dumps(content).encode())
            self._index = index


def make_folder(folder: Path) -> None:
    """Make a folder if it does not exist, or raise InputError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another --folder."
        ) from None


def _digest(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def _read_index(path: Path) -> _Index:
    data = read_bytes(path)
    try:
        content = json.loads(data)
        if content.pop("format") != FORMAT:
            raise ValueError
        if (version := content.pop("version")) <= VERSION:
            models = [StoredModel(**one) for one in content.pop("models")]
            if not all(_NAME.fullmatch(one.name) for one in models):  # They become files' names.
                raise ValueError
            return _Index(models=models, **content)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(
            f"{path} is damaged, or another program's. Move it away, or name another --folder."
        ) from None
    raise InputError(f"{path} is of version {version}, from a later dotswarm; upgrade this one.")
