"""Reports a short event once, although several overlapping windows show it."""

from collections.abc import Collection, Iterable, Iterator

from dotswarm._sensing.sampling import Sampling

from .predictions import Prediction


class EventMerger:
    """Passes predictions on, but only one of those that show the same event.

    The first window holds only an event's start, which may not tell its kind. So if there are
    several kinds, the event is reported when its windows have passed, and they all have a say.
    """

    def __init__(self, events: Collection[str], sampling: Sampling) -> None:
        self._events = events
        # The windows that overlap the first may hold the event, and the next its end.
        self._reach = -(-sampling.window // sampling.hop) * sampling.hop
        self._shown: list[Prediction] = []
        self._until = -1

    def add(self, prediction: Prediction) -> list[Prediction]:
        """Take the next window's prediction, and return those that are now to be reported."""
        is_event = prediction.label in self._events
        due = [] if is_event and prediction.sample <= self._until else self.flush()
        if not is_event:
            due.append(prediction)
        elif self._shown:
            self._shown.append(prediction)
        elif prediction.sample > self._until:
            self._until = prediction.sample + self._reach
            (self._shown if len(self._events) > 1 else due).append(prediction)
        return due

    def flush(self) -> list[Prediction]:
        """Return the event that is being held back, if there is one."""
        shown, self._shown = self._shown, []
        return [_likeliest(shown)] if shown else []


def each_once(
    predictions: Iterable[Prediction], events: Collection[str], sampling: Sampling
) -> Iterator[Prediction]:
    """Yield the predictions that an `EventMerger` passes on."""
    merger = EventMerger(events, sampling)
    for prediction in predictions:
        yield from merger.add(prediction)
    yield from merger.flush()


def _likeliest(shown: list[Prediction]) -> Prediction:
    """Return the surest window of the label whose probabilities add up to the most."""
    totals = {one.label: sum(other.probabilities[one.label] for other in shown) for one in shown}
    return max(shown, key=lambda one: (totals[one.label], one.confidence))
