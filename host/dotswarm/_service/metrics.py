"""The service's status as Prometheus metrics."""

from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from dotswarm._common.wording import printable
from dotswarm._fusion.predictions import ANOMALY
from dotswarm._sensing.recordings import UNKNOWN

from .boards import STATES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Metrics that are one field of the status, or of a board in it: the name, the field, and the help.
_OF_THE_SERVICE = (
    ("windows_total", "windows", "Windows since the service started."),
    ("lost_windows_total", "lost_windows", "Windows that were skipped, as the host fell behind."),
    ("last_window_timestamp_seconds", "last_window", "When the latest window began."),
    ("alarm_threshold", "threshold", "The score above which an alarm model raises the alarm."),
    ("history_bytes", "history_bytes", "The size of the history's file."),
    ("simulated", "simulated", "1 if the machine is the simulated one."),
)
_OF_A_BOARD = (
    ("board_share_ratio", "share", "The board's share in the pooled maximum."),
    ("board_score", "score", "The board's highest score, with an alarm model."),
    ("board_restarts_total", "restarts", "The board's restarts that the service has seen."),
    ("board_lost_samples_total", "lost_samples", "Samples that the board has lost."),
    ("board_uptime_seconds", "uptime", "The time since the board started."),
    ("board_signal_dbm", "signal", "The strength of the signal that the board receives."),
    ("board_least_system_free_bytes", "least_system_free", "Its system's lowest free memory."),
)


def as_metrics(status: dict[str, Any]) -> bytes:
    """Return a status in Prometheus's text format, with this process's memory and time."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Status(status))
    return generate_latest(registry)


class _Status(Collector):
    """A collector of the metrics in one status."""

    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        """Yield the service's metrics, the model's, and then the boards'."""
        status, boards = self._status, self._status["boards"]
        for name, field, words in _OF_THE_SERVICE:
            yield _family(name, words, [], [(status[field],)])
        yield _family("problems", "Problems that the page shows.", [], [(len(status["problems"]),)])
        for model in status["models"]:
            if model["name"] == status["model"]:
                yield from _of_the_model(model, status["prediction"])
        states = [(one["name"], state, one["state"] == state) for one in boards for state in STATES]
        yield _family("board_state", "1 for the board's state.", ["board", "state"], states)
        for name, field, words in _OF_A_BOARD:
            yield _family(name, words, ["board"], [(one["name"], one[field]) for one in boards])
        for field in ("mean", "rms", "peak"):
            rows = [
                (one["name"], number, channel[field])
                for one in boards
                for number, channel in enumerate(one["features"])
            ]
            words = f"The {field} of a channel in a recent window."
            yield _family(f"channel_{field}", words, ["board", "channel"], rows)


def _of_the_model(model: dict[str, Any], prediction: dict[str, Any] | None) -> Iterator[Metric]:
    is_alarm = model["kind"] == "alarm"
    about = model["name"], model["kind"], 1
    yield _family("model_info", "The model in use.", ["model", "kind"], [about])
    if prediction is None:
        return
    labels = dict.fromkeys([*model["labels"], *([ANOMALY] if is_alarm else []), UNKNOWN])
    rows = [(label, label == prediction["label"]) for label in labels]
    yield _family("prediction", "1 for the label that is predicted.", ["label"], rows)
    if not is_alarm:
        odds = prediction["probabilities"].items()
        yield _family("probability", "The probability of each label.", ["label"], odds)
    elif prediction["label"] != UNKNOWN:
        yield _family(
            "alarm", "1 while the alarm is raised.", [], [(prediction["label"] == ANOMALY,)]
        )


def _family(name: str, words: str, labels: list[str], rows: Iterable[tuple[Any, ...]]) -> Metric:
    """Return a metric with a sample for each row, which has the labels' values and then its own."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"dotswarm_{name}", words, labels=labels)
    for *values, value in rows:
        if value is not None:
            family.add_metric([printable(str(one)) for one in values], float(value))
    return family
