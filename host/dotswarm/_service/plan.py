"""Turns a stored model and the command's options into what the boards are to run."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dotswarm._common.errors import InputError
from dotswarm._fusion.detector import AnomalyDetector
from dotswarm._fusion.evaluation import check_params
from dotswarm._fusion.live import Predictor, predictor_for
from dotswarm._fusion.models import FusionClassifier
from dotswarm._sensing.sampling import Sampling, choose_sampling

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """How the boards sample, and the model that they run, if any."""

    sampling: Sampling
    model: str | None = None
    predictor: Predictor | None = None
    threshold: float | None = None  # An alarm's.

    @property
    def places(self) -> dict[str, str]:
        """For each board that the model uses, by its name now: its name in predictions."""
        return self.predictor.places if self.predictor else {}


@dataclass(frozen=True)
class Settings:
    """The options that `serve` shares with `record`, `train` and `infer`."""

    rate: float | None = None
    window: int | None = None
    bands: int | None = None
    hop: int | None = None
    frames: int | None = None
    mode: str = "auto"
    min_boards: int = 1
    min_confidence: float = 0
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    classifier: dict[str, Any] = field(default_factory=dict)  # The parameters to train one with.
    detector: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_params(FusionClassifier(**self.classifier), AnomalyDetector(**self.detector))

    def sampling(self, usual: Sampling | None) -> Sampling:
        """Return the sampling of these options, and otherwise the `usual` one or the default."""
        return choose_sampling(usual, self.rate, self.window, self.bands, self.hop, self.frames)

    def plan(self, name: str, model: FusionClassifier | AnomalyDetector) -> Plan:
        """Return the plan for a model, with those options that apply to it, or raise InputError."""
        fitted = model.fitted_
        boards = set(map(str, fitted.boards))
        # A model that was trained after the replacement knows the new board by its own name.
        stand_ins = {old: new for old, new in self.stand_ins.items() if new not in boards}
        for old in stand_ins.keys() - boards:
            _log.warning("%s has no board %s, so nothing stands in for it.", name, old)
            del stand_ins[old]
        threshold = -model.offset_ if isinstance(model, AnomalyDetector) else None
        predictor = predictor_for(
            fitted,
            self.min_boards,
            self.min_confidence if threshold is None else 0,
            None if fitted.sampling else self.rate,
            stand_ins,
        )
        if self.sampling(predictor.sampling) != predictor.sampling:
            raise InputError(
                f"The model samples as its recordings did ({predictor.sampling}). "
                "Start the service without other options for sampling."
            )
        return Plan(predictor.sampling, name, predictor, threshold)
