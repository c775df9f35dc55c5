"""`dotswarm import`: turns logs and WAV files into recordings."""  # noqa: N999

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._files.hints import Hints
from dotswarm._files.names import fold
from dotswarm._files.spans import read_spans
from dotswarm._files.writing import check_output
from dotswarm._sensing import importing, recordings
from dotswarm._sensing.labelling import Labels, short_events
from dotswarm._sensing.sampling import DEFAULT_BANDS, Sampling, most_bands
from dotswarm._sensing.series import Series, is_sound, read_series
from dotswarm_protocol import sensing

from .options import DEFAULT_RECORDINGS, AsJson, By, Decimal, Header
from .output import note

_BACKGROUND = "background"
_SLOW_RATE = 4  # Below so many samples a second, a window is one reading.


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Logs, WAV files, or folders of WAV.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Append to this file.")
    ] = DEFAULT_RECORDINGS,
    label: Annotated[
        str | None, typer.Option(help="The label of whatever no column or span labels.")
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Take the labels from this column.")
    ] = None,
    spans: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take them from rows of start, end, label.")
    ] = None,
    board: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COLUMNS", help="A board's channels, as left=t1,l*; repeat it."),
    ] = None,
    by: By = None,
    rate: Annotated[float | None, typer.Option(help="Samples a second (the log's own).")] = None,
    window: Annotated[
        int | None, typer.Option(help="Samples in a window (a second's, or 1 for a slow log).")
    ] = None,
    hop: Annotated[
        int | None, typer.Option(help="Samples between windows (a window; half for short events).")
    ] = None,
    bands: Annotated[int | None, typer.Option(help="Frequency bands a channel (8).")] = None,
    frames: Annotated[
        int | None, typer.Option(help="Cut a window into so many log-mel frames (0).")
    ] = None,
    header: Header = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Turn timestamped logs and WAV files into recordings."""
    files = importing.files_in(files)
    check_output(output, [*files, *filter(None, [spans])])
    is_marked = bool(label_column or spans)
    if label is None and not is_marked and not all(map(is_sound, files)):
        raise InputError("Say what the log shows, with --label, --label-column or --spans.")
    earlier = recordings.read(output) if output.exists() else []
    usual = earlier[0].sampling if earlier else None
    if rate is not None:
        Sampling(rate, 1, 0)  # It checks the rate.
    elif usual is not None:
        rate = usual.rate
    marks = read_spans(spans, Hints(decimal=decimal)) if spans else None
    found: list[Series] = []
    for path in files:
        found.append(
            read_series(path, Hints(header, decimal, gaps=True), rate, label_column, by or [])
        )
        rate = found[0].rate
    sampling = _choose_sampling(usual, found[0].rate, window, bands, hop, frames)
    found = [importing.padded_with_silence(one, sampling.window) for one in found]
    rest = _BACKGROUND if label is None and is_marked else label
    spellings = {fold(one.label): one.label for one in earlier}
    labels = [
        Labels(one, marks, one.path.absolute().parent.name if rest is None else rest, spellings)
        for one in found
    ]
    if marks and not any(own.spans for own in labels):
        raise InputError(
            f"No span of {spans} lies within {listed(files)}. Give them the same kind of times, or "
            "seconds from the start."
        )
    for name in {name for own in labels for name in own.names}:
        recordings.check_label(name)
    if (events := short_events(labels, sampling)) and hop is None and usual is None:
        # Every event must lie whole in some window.
        step = sampling.frame if sampling.frames else 1
        sampling = replace(sampling, hop=max(step, sampling.window // 2 // step * step))

    made: list[recordings.Recording] = []
    boards: dict[str, list[str]] = {}
    for series, own in zip(found, labels, strict=True):
        # Later files keep the first's order of channels.
        for name, channels in (mine := importing.boards_of(series, board or [])).items():
            known = next((r.columns[name] for r in earlier if name in r.columns), channels)
            known = boards.setdefault(name, known)
            mine[name] = known if sorted(known) == sorted(channels) else channels
        made += importing.recordings_of(series, mine, own, sampling, events)
    if not made:
        raise InputError(
            f"No window of {counted(sampling.window, 'sample')} has one label and no pause. "
            "Choose a shorter --window."
        )
    recordings.check_alike([*earlier, *made], "Import to another file with -o")
    recordings.append(output, made)

    counts = Counter[str]()
    for one in made:
        counts[one.label] += len(one.windows)
    if as_json:
        report = {
            "file": str(output),
            "windows": counts,
            "boards": boards,
            "events": sorted(events),
        }
        print(json.dumps(report | {"sampling": vars(sampling)}))
    for name, channels in boards.items():
        note(f"Board {name}: {listed(channels, sensing.MAX_CHANNELS)}.")
    told = (
        f"{n:,} {name!r}{' (short events)' if name in events else ''}" for name, n in counts.items()
    )
    added = counted(counts.total(), "window")
    note(f"Added {added} to {output}, with {sampling}: {listed(told, 20)}.")


def _choose_sampling(
    usual: Sampling | None,
    rate: float,
    window: int | None,
    bands: int | None,
    hop: int | None,
    frames: int | None,
) -> Sampling:
    """Return the sampling that the options give, or else the file of recordings, or the rate."""
    if usual is not None:
        given = {"window": window, "bands": bands, "hop": hop, "frames": frames}
        return replace(usual, rate=rate, **{k: v for k, v in given.items() if v is not None})
    if window is None:
        window = 1 if rate < _SLOW_RATE else min(round(rate), sensing.MAX_WINDOW)
        window -= window % frames if frames and 0 < frames <= window else 0
    if bands is None:
        bands = min(DEFAULT_BANDS, most_bands(window // max(1, frames or 1)))
    return Sampling(rate, window, bands, hop or 0, frames or 0)
