"""What a model makes of one window of the boards' sensors."""

import math
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from dotswarm._common.exports import public

ANOMALY = "anomaly"


@public
@dataclass(frozen=True)
class SensorFault:
    """A broken sensor, which a prediction has left out.

    Attributes:
        board: The name of its board.
        channel: The channel's name, or its number from 0. None stands for the whole sensor.
        cause: `"stuck"`, `"out of range"` or `"unreadable"`.
    """

    board: str
    channel: str | int | None
    cause: str


@public
@dataclass(frozen=True)
class Prediction:
    """What a model makes of one window, as its method `infer` yields it.

    Attributes:
        time: The start of the window, in seconds since 1970.
        label: A classifier's likeliest class; a detector's healthy label, or `"anomaly"`. It is
            `"unknown"` with too few boards, too little confidence, or an input unlike every class.
        confidence: The highest probability. A detector has none, and gives NaN.
        probabilities: The probability of each class. It is empty if no board's window counted.
        missing: The names of the model's boards that did not deliver the window.
        faulty: The names of the boards with a broken sensor.
        faults: What is wrong with each of those sensors.
        score: An anomaly's score, in units of the healthy spread; otherwise None.
        board: The board that gave that score.
        channel: Its channel that did, by name, or by number from 0.
        sample: How many samples of a channel came before the window, since `infer` began.
    """

    time: float
    label: str
    confidence: float
    probabilities: dict[str, float]
    missing: list[str]
    faulty: list[str] = field(default_factory=list)
    faults: list[SensorFault] = field(default_factory=list)
    score: float | None = None
    board: str | None = None
    channel: str | int | None = None
    sample: int = 0


def as_json(prediction: Prediction) -> dict[str, Any]:
    """Return a prediction as the JSON data of a line of `dotswarm infer`."""
    time = datetime.fromtimestamp(prediction.time, UTC).isoformat(timespec="milliseconds")
    fields: dict[str, Any] = {
        "time": time,
        "label": prediction.label,
        "confidence": round(prediction.confidence, 4),
        "probabilities": {label: round(p, 4) for label, p in prediction.probabilities.items()},
        "missing": prediction.missing,
        "faulty": prediction.faulty,
        "faults": [asdict(fault) for fault in prediction.faults],
    }
    if math.isnan(prediction.confidence):  # A detector's.
        del fields["confidence"], fields["probabilities"]
        score = prediction.score and round(prediction.score, 2)
        fields |= {"score": score, "board": prediction.board, "channel": prediction.channel}
    return fields
