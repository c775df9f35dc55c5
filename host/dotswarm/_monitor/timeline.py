"""Draws a trace: for each fleet, the whole run and its last job, with a line for each board."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from dotswarm._files.plots import literal, new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Event: TypeAlias = dict[str, Any]

# Board n has the track 100 + n, since Perfetto sorts tracks by number. Tasks that run beside
# another count down from the host's. None may be 0, which Perfetto takes for the main thread.
HOST_TRACK = 99
_MOST_BOARDS = 64
_JOBS = "Job", "Pipeline", "Round"


def draw(events: list[Event], names: dict[tuple[int, int], str], path: Path) -> None:
    """Draw events to an image. `names` has each track's name, by fleet and track, in order."""
    fleets = sorted({event["pid"] for event in events})
    named = ([(tid, name) for (pid, tid), name in names.items() if pid == one] for one in fleets)
    tracks = [dict(own[: _MOST_BOARDS + 1]) for own in named]
    heights = [1.1 + 0.22 * len(own) for own in tracks]
    figure = new_figure(11, 0.4 + sum(heights))
    rows = figure.subplots(len(fleets), 2, squeeze=False, sharey="row", height_ratios=heights)
    for fleet, own, (whole, last) in zip(fleets, tracks, rows, strict=True):
        seen = [event for event in events if event["pid"] == fleet and event["tid"] in own]
        _panel(whole, f"Run {fleet}" if fleets[1:] else "The run", seen, own, 0)
        if jobs := [event for event in seen if event["name"] in _JOBS]:
            start, length = jobs[-1]["ts"], jobs[-1]["dur"]
            during = [event for event in seen if start <= event["ts"] <= start + 2 * length]
            _panel(last, "Its last job", during, own, start)
            last.axvline(length / 1000, color="black", linewidth=1)
            last.set_xlim(-0.02 * length / 1000 - 1e-6, 1.15 * length / 1000 + 1e-6)
        else:
            last.set_axis_off()
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(figure, path)


def _panel(
    axes: "Axes", title: str, events: list[Event], tracks: dict[int, str], start: float
) -> None:
    line = {track: index for index, track in enumerate(tracks)}
    for label, colour, is_host in (("task", "0.8", True), ("waiting for a result", "C0", False)):
        spans = [e for e in events if "dur" in e and (e["tid"] <= HOST_TRACK) == is_host]
        axes.hlines(
            [line[event["tid"]] for event in spans],
            [(event["ts"] - start) / 1000 for event in spans],
            [(event["ts"] + event["dur"] - start) / 1000 for event in spans],
            colour,
            linewidth=7,
            alpha=1 if is_host else 0.4,
            label=label,
        )
    for category, colour, size in (("sent", "C1", 5), ("received", "C0", 9)):
        marks = [event for event in events if event["cat"] == category]
        times = [(event["ts"] + event.get("dur", 0) - start) / 1000 for event in marks]
        indices = [line[event["tid"]] for event in marks]
        axes.plot(times, indices, "|", color=colour, ms=size, mew=1.5, label=f"frame {category}")
    axes.set_yticks(range(len(tracks)), [literal(name) for name in tracks.values()])
    axes.set(title=title, xlabel="ms", ylim=(len(tracks) - 0.5, -0.5))
