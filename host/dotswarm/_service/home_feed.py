"""Tells Home Assistant what the service sees, in the terms of its entities."""

from dotswarm._fusion.predictions import ANOMALY, Prediction, as_json
from dotswarm._monitor.home_assistant import BoardStatus, HomeAssistant
from dotswarm._sensing.recordings import UNKNOWN

from .boards import FAULTY, MISSING, BoardReport
from .plan import Plan


class HomeFeed:
    """Passes plans, predictions and boards' reports to a client of Home Assistant."""

    def __init__(self, home: HomeAssistant) -> None:
        self._home = home
        self._plan: Plan | None = None

    def report_prediction(self, plan: Plan, prediction: Prediction | None, time: float) -> None:
        """Pass a prediction on, or with None that there is none."""
        is_alarm = plan.threshold is not None
        if plan is not self._plan:
            self._plan = plan
            self._home.set_model("alarm" if is_alarm else "prediction" if plan.model else None)
        if prediction is None or prediction.label == UNKNOWN:
            self._home.report_model(None, time)
            return
        fields = as_json(prediction)
        if is_alarm:
            about = {name: fields.get(name) for name in ("score", "board", "channel")}
            self._home.report_model(prediction.label == ANOMALY, time, about)
        else:
            self._home.report_model(prediction.label, time, {"confidence": fields["confidence"]})

    def report_boards(self, reports: list[BoardReport], time: float) -> None:
        """Pass the boards' states and health on."""
        boards = [
            BoardStatus(
                one.name,
                online=one.state != MISSING,
                fault=one.cause if one.state == FAULTY else "",
                health=one.health,
                chip=one.chip,
                firmware=one.firmware,
            )
            for one in reports
        ]
        if boards:  # Before any is known, those of the last run are to stay.
            self._home.report_boards(boards, time)
