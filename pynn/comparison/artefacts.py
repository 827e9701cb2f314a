"""The audit of an edge: signs that it comes from how prices were recorded, not from the market."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np
import pandas as pd

from pynn._util.types import Array
from pynn.comparison.edge import Book, Edge, t_statistic
from pynn.comparison.schema import Cause, Suspicion
from pynn.comparison.series import ahead, correlation
from pynn.data.arrays import Floats, Rows

# Between a forecast and the next move. It amounts to two right directions in three.
BEST_CORRELATION = 0.48
# Between one move and the next. An exponential mean over three bars has 0.5.
MOST_MEMORY = 0.42
# What is left of a gain must have this t statistic, which is 1% one-sided, to stand alone.
STANDS_ALONE = 2.33
# How often a gain that is spread evenly may seem to crowd into some part of one cycle.
CROWDING_LEVEL = 0.0003
LARGEST_CROWDED_SHARE = 0.45
# In units of recent volatility.
SPIKE = 3
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

Explanations = Iterator[tuple[Suspicion, Floats]]
"""Each artefact that is present, with the gains that it leaves unexplained."""


@dataclass(frozen=True)
class Cycle:
    cause: Cause
    slot: Rows
    """For each row."""
    names: list[str]
    widest: int
    """The most neighbouring slots that one artefact may fill: a dip, its end, and summer time."""


def audit_edge(
    book: Book,
    edge: Edge,
    times: pd.Index[pd.Timestamp],
    history: Floats,
    column: str,
    helper: str | None,
    any_score: bool,
) -> list[Suspicion]:
    """`times` are those of the bars traded, and `history` holds the moves of the whole series.

    `helper` is the input that knows most about the next moves, if any does. With `any_score`, none
    is too good.
    """
    checks: list[Callable[[Book, Edge, str], Explanations]] = [
        partial(_crowded, times=times),
        *([] if any_score else [partial(_too_good, helper=helper)]),
        _rounding,
        _spikes,
        _interpolated,
        _stale_opens,
        partial(_one_bar, history=history),
    ]
    # Each takes away what it explains, so that two artefacts cannot vouch for each other.
    found: list[Suspicion] = []
    for check in checks:
        for suspicion, rest in check(book, edge, column):
            found.append(suspicion)
            if t_statistic(book, rest) < STANDS_ALONE:
                return found
            edge = replace(edge, gains=rest)
    return []


def _too_good(book: Book, edge: Edge, column: str, helper: str | None) -> Explanations:
    move, last = book.column("move"), book.column("last")
    traded = book.moves["move"].notna().to_numpy()
    for part in book.by_symbol:
        margin = 1 / np.sqrt(max(traded[part].sum(), 1)) * (1 if len(book.by_symbol) == 1 else 3)
        memory = correlation(last[part], ahead(last[part], 1))
        fit = max(
            correlation(np.where(traded, view, np.nan)[part], move[part])
            for view in (edge.signal, edge.timing)
        )
        if memory - margin <= MOST_MEMORY and fit - margin < BEST_CORRELATION:
            continue
        if memory - margin > MOST_MEMORY:
            how = f"each move of {column!r} has a correlation of {memory:.2f} with the next"
            yield _found("too good", column, f"{how}, as in smoothed prices"), 0 * edge.gains
        else:
            how = f"forecasts have a correlation of {fit:.2f} with the next move of {column!r}"
            how += f", through {helper!r}" * bool(helper)
            yield _found("too good", helper or column, how), 0 * edge.gains
        return


def _found(cause: Cause, column: str, how: str) -> Suspicion:
    openings = {
        "too good": "the score is too good for a market",
        "time of day": f"the gain on {column!r} comes from one time of day",
        "calendar": f"the gain on {column!r} comes from one place in the calendar",
        "rounding": f"rounding {column!r} to its tick can explain the gain",
        "bounce": f"the gain on {column!r} looks like bid-ask bounce",
        "averaging": f"the gain on {column!r} looks like that of averaged prices",
        "spikes": f"the gain on {column!r} comes from spikes, as of bad prints",
        "stale opens": f"the gain rests on stale opens in {column!r}",
        "interpolation": f"the gain rests on interpolation in {column!r}",
    }
    return {"cause": cause, "column": column, "evidence": f"{openings[cause]}: {how}"}


def _crowded(book: Book, edge: Edge, column: str, times: pd.Index[pd.Timestamp]) -> Explanations:
    """The parts of a cycle that gain far more than the rest."""
    if not isinstance(times, pd.DatetimeIndex):
        return
    # The symbols of a pool move together, so each time counts once.
    _, first, moment = np.unique(book.time, return_index=True, return_inverse=True)
    gains = np.bincount(moment, edge.gains).astype(float)
    left = np.ones(len(gains), bool)
    for cycle in _cycles(times[first]):
        before, taken = left.copy(), []
        while (arc := _richest_arc(cycle, gains, left)) is not None:
            left &= ~np.isin(cycle.slot, arc)
            taken += [cycle.names[slot] for slot in arc]
        if taken:
            rich = before & ~left
            share = min(gains[rich].sum() / gains.sum(), 1)
            places = ", ".join(taken[:6]) + ", ..." * (len(taken) > 6)
            how = f"{share:.0%} of it is made on {rich.mean():.0%} of the bars ({places})"
            yield _found(cycle.cause, column, how), edge.gains * left[moment]


def _cycles(times: pd.DatetimeIndex) -> Iterator[Cycle]:
    hour, minute, day = (np.asarray(part) for part in (times.hour, times.minute, times.day_of_week))
    hours = [f"{each:02}:00" for each in range(24)]
    cycles: list[tuple[Cause, Rows, list[str], int]] = [
        ("time of day", hour, hours, 3),
        ("time of day", minute, [f"minute {each}" for each in range(60)], 2),
        (
            "time of day",
            hour * 60 + minute,
            [f"{h[:3]}{m:02}" for h in hours for m in range(60)],
            3,
        ),
        ("calendar", day, list(WEEKDAYS), 2),
        ("calendar", day * 24 + hour, [f"{d} {h}" for d in WEEKDAYS for h in hours], 3),
        ("calendar", np.asarray(times.day), [f"day {each}" for each in range(32)], 4),
    ]
    if times[-1] - times[0] > pd.Timedelta(days=2 * 365):
        cycles.append(("calendar", np.asarray(times.month), [f"month {m}" for m in range(13)], 2))
    for cause, slots, names, widest in cycles:
        used, slot = np.unique(slots, return_inverse=True)
        if 2 < len(used) <= len(slot) / 4:
            yield Cycle(cause, slot, [names[each] for each in used], widest)


def _richest_arc(cycle: Cycle, gains: Floats, left: Array) -> Rows | None:
    """The neighbouring slots whose gain stands furthest above the rest, if it is beyond luck."""
    size = len(cycle.names)
    sums = np.array([np.bincount(cycle.slot, left * gains**power, size) for power in range(3)])
    whole = sums.sum(axis=1)[:, None]
    best, bar = None, -NormalDist().inv_cdf(CROWDING_LEVEL / size / cycle.widest)
    for width in range(1, cycle.widest + 1):
        inside = np.sum([np.roll(sums, -step, axis=1) for step in range(width)], axis=0)
        (count, total, squares), (others, rest, rest_squares) = inside, whole - inside
        with np.errstate(all="ignore"):
            variance = rest_squares / others - (rest / others) ** 2
            own = np.maximum(squares / count - (total / count) ** 2, variance)
            lead = (total / count - rest / others) / np.sqrt(own / count + variance / others)
        lead[~np.isfinite(lead) | (others < (1 - LARGEST_CROWDED_SHARE) * len(gains))] = 0
        if lead.max() > bar:
            best, bar = (lead.argmax() + np.arange(width)) % size, lead.max()
    return best


def _rounding(book: Book, edge: Edge, column: str) -> Explanations:
    """A rounded price seems to take back its last move, by up to tick² / 12 of covariance."""
    tick, gap = book.column("tick"), book.column("gap")
    # The move that is taken back is the one into the fill, which with closes alone is the gap.
    last = np.where(np.abs(gap) > tick / 2, gap, book.column("last"))
    if edge.timing @ (last * book.moves["move"].notna().to_numpy()) >= 0:
        return
    # Twice the bound, since a model also learns where in the tick the price is likely to lie.
    explained = 2 * np.abs(edge.timing) * np.minimum(tick**2 / 12, tick / 4)
    if explained.sum() > edge.gains.sum() / 4:
        how = (
            f"it comes from fading the last move, and a tick is {np.median(tick):.1f} typical moves"
        )
        yield _found("rounding", column, how), edge.gains - explained


def _one_bar(book: Book, edge: Edge, column: str, history: Floats) -> Explanations:
    """Bounce and averaging last for exactly one bar. Momentum and reversion leave an echo.

    Only opens that share the last close's noise, as copies of it do, let them reach a position.
    """
    first, second = (correlation(history, ahead(history, lag)) for lag in (1, 2))
    # A weaker memory's echo would be lost in noise, and averaging gives no less than this.
    distinct = first**2 * np.sqrt(np.isfinite(history).sum()) > 2.5 and not 0 < first < 0.22
    last = book.column("last") * np.sign(first)
    shared = correlation(last, book.column("move")) > abs(first) / 2
    follows = shared and correlation(last, edge.signal) > 0.3
    later = edge.timing * np.nan_to_num(ahead(book.column("move"), 1)) * (edge.gains != 0)
    if distinct and second < first**2 / 2 and follows:
        how = (
            f"moves have a correlation of {first:.2f} for exactly one bar, and the opens share "
            "the noise of the closes before them"
        )
        yield _found("bounce" if first < 0 else "averaging", column, how), later


def _spikes(book: Book, edge: Edge, column: str) -> Explanations:
    last = book.moves["last"].to_numpy()
    spikes = np.abs(last) > SPIKE
    undone = -np.sign(last[spikes]) @ book.column("move")[spikes]
    if undone > max(4 * np.sqrt(spikes.sum()), spikes.sum() / 2):
        how = f"it is made on {spikes.sum():,} large moves that the next bar takes back"
        yield _found("spikes", column, how), edge.gains * ~spikes


def _stale_opens(book: Book, edge: Edge, column: str) -> Explanations:
    """An open that lags the last close lets a model buy what has already happened."""
    jump = book.column("gap")
    gap = edge.signal * jump
    # The next move undoes all of a gap that is the open's fault, but none that is the close's.
    undone = -(jump @ book.column("move")) > 0.75 * (jump @ jump)
    if undone and t_statistic(book, gap) < -4:
        how = "the model buys opens below the last close, and sells those above it"
        yield _found("stale opens", "open", how), edge.gains + gap / book.hold


def _interpolated(book: Book, edge: Edge, column: str) -> Explanations:
    """A line drawn across missing prices repeats one move, and so tells the next in advance."""
    move = book.moves["move"].to_numpy() / book.moves["price"].to_numpy()
    before = ahead(move, -1)
    repeats, mirrors = (np.abs(move - sign * before) < 0.02 * np.abs(move) for sign in (1, -1))
    if repeats.sum() > 3 * mirrors.sum() + 20:
        how = f"{repeats.mean():.0%} of moves repeat the one before"
        yield _found("interpolation", column, how), edge.gains * ~repeats
