"""Reports a short event once, although several overlapping windows show it."""

from collections.abc import Collection, Iterable, Iterator

from dotswarm._sensing.sampling import Sampling

from .predictions import Prediction


def each_once(
    predictions: Iterable[Prediction], events: Collection[str], sampling: Sampling
) -> Iterator[Prediction]:
    """Yield the predictions, but only one of those that show the same event.

    The first window holds only an event's start, which may not tell its kind. So if there are
    several kinds, the event is reported when its windows have passed, and they all have a say.
    """
    # The windows that overlap the first may hold the event, and the next its end.
    reach = -(-sampling.window // sampling.hop) * sampling.hop
    shown: list[Prediction] = []
    until = -1
    for prediction in predictions:
        is_event = prediction.label in events
        if shown and not (is_event and prediction.sample <= until):
            yield _likeliest(shown)
            shown = []
        if not is_event:
            yield prediction
        elif shown:
            shown.append(prediction)
        elif prediction.sample > until:
            until = prediction.sample + reach
            if len(events) > 1:
                shown = [prediction]
            else:
                yield prediction
    if shown:
        yield _likeliest(shown)


def _likeliest(shown: list[Prediction]) -> Prediction:
    """Return the surest window of the label whose probabilities add up to the most."""
    totals = {one.label: sum(other.probabilities[one.label] for other in shown) for one in shown}
    return max(shown, key=lambda one: (totals[one.label], one.confidence))
