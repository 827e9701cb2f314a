"""Columns whose missing values would cost a table its windows."""

import numpy as np
import pandas as pd

from pynn._util.errors import InputError
from pynn.data.dataset import Frames, complete_windows

# A column is said to end early, or start late, if it misses more than this share of the rows.
END_SHARE = 0.1


def trimmed(frame: pd.DataFrame, column: str) -> tuple[pd.DataFrame, list[str]]:
    """The frame without a long stretch at either end in which the label's `column` is empty."""
    oldest, newest = _extent(frame, column)
    notes, first, stop = [], 0, len(frame)
    if oldest > END_SHARE * len(frame):
        first = oldest
        notes.append(
            f"Left out the {first:,} rows before {column!r} starts, at {frame.index[first]}."
        )
    if (after := len(frame) - 1 - newest) > END_SHARE * len(frame):
        stop -= after
        notes.append(
            f"Left out the {after:,} rows after {column!r} ends, at {frame.index[stop - 1]}."
        )
    return frame.iloc[first:stop], notes


def usable_columns(frames: Frames, target: str, span: int) -> tuple[list[str], list[str]]:
    """The columns to use as inputs, in order, and a note on those that are left out.

    One is left out if, beside the fuller ones, it would cost most of the target's windows of
    `span` rows: over all, among the older half (which train), or among the newest (which test).
    """
    columns = list(next(iter(frames.values())).columns)
    gaps = {name: sum(_gaps(frame, name).sum() for frame in frames.values()) for name in columns}

    def windows(names: list[str]) -> np.ndarray:
        counts = np.zeros(3)
        for frame in frames.values():
            missing = np.logical_or.reduce([_gaps(frame, name) for name in names])
            place = complete_windows(np.where(missing, np.nan, 0)[:, None], span) / len(frame)
            counts += np.array([len(place), (place < 0.5).sum(), (place > 1 - END_SHARE).sum()])
        return counts

    kept, possible, causes = [target], windows([target]), []
    for name in sorted(set(columns) - {target}, key=lambda name: (gaps[name], name)):
        if not gaps[name]:
            continue
        everywhere = all(name in frame for frame in frames.values())
        if everywhere and (2 * windows([*kept, name]) >= possible).all():
            kept.append(name)
        else:
            columns.remove(name)
            causes.append(f"{name!r} ({_cause(frames, name, gaps[name])})")
    more = f" and {len(causes) - 10} more" * (len(causes) > 10)
    note = f"Left out inputs whose gaps would cost most windows: {', '.join(causes[:10])}{more}."
    return columns, [note] * bool(causes)


def check_not_ended(frame: pd.DataFrame, column: str) -> None:
    """Refuse a column that the user asked for, if the newest rows would all lack it."""
    _, newest = _extent(frame, column)
    if (after := len(frame) - 1 - newest) > END_SHARE * len(frame):
        raise InputError(
            f"column {column!r} ends at {frame.index[newest]}, {after:,} rows before the data "
            "does: cut the data there, or leave the column out of the features"
        )


def _extent(frame: pd.DataFrame, column: str) -> tuple[int, int]:
    """The first and the last row with a value."""
    present = np.flatnonzero(frame[column].notna())
    if not len(present):
        raise InputError(f"column {column!r} has no values")
    return int(present[0]), int(present[-1])


def _gaps(frame: pd.DataFrame, name: str) -> np.ndarray:
    return frame[name].isna().to_numpy() if name in frame.columns else np.ones(len(frame), bool)


def _cause(frames: Frames, name: str, gaps: int) -> str:
    frame, *others = frames.values()
    if not others and gaps < len(frame):
        oldest, newest = _extent(frame, name)
        if newest < (1 - END_SHARE / 2) * len(frame):
            return f"ends at {frame.index[newest]}"
        if oldest > END_SHARE * len(frame):
            return f"starts at {frame.index[oldest]}"
    return f"{gaps:,} missing"
