"""The program that trains a model for the service, in a process of its own.

`python -m dotswarm._service.trainer RECORDINGS MODEL PARAMETERS` writes the model. PARAMETERS is a
JSON list of the classifier's and the detector's. It prints a line of JSON for each `stage` and
`note`, and at the end for the `evaluation` or the `error`.
"""

import json
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

from dotswarm._common.errors import Error
from dotswarm._common.wording import counted
from dotswarm._fusion.detector import AnomalyDetector
from dotswarm._fusion.evaluation import model_for, rivals, train_and_evaluate
from dotswarm._fusion.models import FusionClassifier
from dotswarm._sensing import holdout, recordings


class _Notes(logging.Handler):
    """A log handler that prints each message as a note."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(note=record.getMessage())


def _say(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


def _train(source: str, output: str, parameters: str) -> None:
    classifier, detector = json.loads(parameters)
    data = holdout.split(recordings.read(Path(source)))
    model = model_for(data, FusionClassifier(**classifier), AnomalyDetector(**detector))
    _say(stage=f"Training on {counted(len(data.labels), 'window')}")
    evaluation, others = train_and_evaluate(model, data, None, "auto"), {}
    model.save(output)
    if isinstance(model, FusionClassifier):
        _say(stage="Comparing with simple rivals")
        others = {name: one.as_json() for name, one in rivals(model, data).items()}
    _say(evaluation=evaluation.as_json() | {"rivals": others})


if __name__ == "__main__":
    logging.getLogger("dotswarm").addHandler(_Notes())
    warnings.showwarning = lambda message, *_, **__: _say(note=str(message))
    try:
        _train(*sys.argv[1:])
    except Error as error:
        _say(error=str(error))
