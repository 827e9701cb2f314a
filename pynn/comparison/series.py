"""Measures of one series' memory, and of what other columns know about it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pynn.data.arrays import Floats

# The newest rows tell as much as all of them, and keep the cost from growing with the file.
MOST_ROWS = 20_000
SINGLE_LAGS = 32
LONGEST_REACH = 256
ROWS_PER_LAG = 40
# A view that the past explains all but this share of holds nothing more than rounding.
LEAST_NEWS = 0.02
# Among thousands of lags, some explain a little by chance.
LEAST_ECHO = 0.3


def changes(values: Floats) -> Floats:
    return np.diff(values, axis=0, prepend=np.nan)


def ahead(values: Floats, rows: int) -> Floats:
    """The value `rows` later, or NaN. Negative `rows` look back."""
    result = np.full(values.shape, np.nan)
    if abs(rows) < len(values):
        kept = len(values) - abs(rows)
        result[max(-rows, 0) :][:kept] = values[max(rows, 0) :][:kept]
    return result


def centred(values: Floats) -> Floats:
    """Less each column's mean, with zero for what is missing."""
    known = np.isfinite(values)
    filled = np.where(known, values, 0.0)
    result: Floats = np.where(known, filled - filled.sum(0) / np.maximum(known.sum(0), 1), 0.0)
    return result


def correlation(first: Floats, second: Floats) -> float:
    """Over the rows that have both; zero where either never varies."""
    known = np.isfinite(first) & np.isfinite(second)
    a, b = centred(first[known]), centred(second[known])
    size = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / size) if size else 0.0


def autocorrelations(values: Floats, lags: int) -> Floats:
    """At lags 0 to `lags`."""
    size = 1 << (len(values) + lags).bit_length()
    return np.fft.irfft(np.abs(np.fft.rfft(_unit_length(values), size)) ** 2, size)[: lags + 1]


def _unit_length(values: Floats) -> Floats:
    """Centred, with the extremes pulled in so that a few rows cannot decide."""
    known = values[np.isfinite(values)]
    if len(known) < 2 or not np.ptp(ends := np.quantile(known, [0.005, 0.995])):
        return np.zeros(len(values))
    series = centred(values.clip(*ends))
    scaled: Floats = series / np.linalg.norm(series)
    return scaled


def echo_of_future(view: Floats, moves: Floats, known: int = 0) -> float:
    """The share of a view that one later move explains, however far off, beyond one earlier move.

    The changes of a moving window hold just the move that enters it and the one that leaves.
    """
    count, size = len(moves), 1 << (2 * len(moves)).bit_length()
    spectra = [np.fft.rfft(_unit_length(each), size) for each in (view, moves)]
    lags = np.arange(-(count // 4), count // 4)
    shares = (
        np.fft.irfft(spectra[0].conj() * spectra[1], size)[lags] ** 2 / (1 - abs(lags) / count) ** 2
    )
    future, past = (shares[side].max(initial=0) for side in (lags > known, lags <= known))
    return float(min(future / max(1 - past, LEAST_NEWS), 1)) if future > LEAST_ECHO else 0.0


def reach_of(rows: int) -> int:
    """The longest lag that so many rows can tell about."""
    return int(np.clip(rows // ROWS_PER_LAG, 2, LONGEST_REACH))


def has_no_memory(values: Floats, after: int = 0) -> bool:
    """Whether the values vary, and are uncorrelated at every lag beyond `after`."""
    values = values[-MOST_ROWS:]
    found = autocorrelations(values, reach_of(len(values)))
    # Clustered volatility widens the noise in a correlation, which the fixed part allows for.
    limit = 0.03 + 4.5 / np.sqrt(np.isfinite(values).sum() or 1)
    return bool(found[0] and np.abs(found[after + 1 :]).max() < limit)


@dataclass(frozen=True)
class Knowledge:
    """For each view, the share of its variance that a series' moves explain."""

    past: Floats
    future: Floats
    """Of what the past leaves."""
    one_lead: Floats
    """Likewise, by the best single move."""


def knowledge(views: Floats, moves: Floats, known: int = 0) -> Knowledge:
    """What each column of `views` knows of `moves`, whose future starts after `known` rows.

    Each share is the lesser of those in the two halves of the rows, so one event cannot make it.
    """
    views, moves = views[-MOST_ROWS:], moves[-MOST_ROWS:]
    spans = _spans(len(moves))
    between = np.unique(np.linspace(0, known, SINGLE_LAGS).round().astype(int))
    total = np.cumsum(centred(moves))
    past = [ahead(total, -near) - ahead(total, -far) for near, far in spans]
    past += [ahead(total, far) - ahead(total, near) for near, far in pairwise(between)]
    future = [ahead(total, known + far) - ahead(total, known + near) for near, far in spans]
    design = np.column_stack([*past, *future])
    rows = np.flatnonzero(np.isfinite(design).all(axis=1) & np.isfinite(moves))
    if len(rows) < 8 * design.shape[1]:
        return Knowledge(*np.zeros((3, views.shape[1])))
    halves = [_shares(views[half], design[half], len(past)) for half in np.array_split(rows, 2)]
    return Knowledge(*np.minimum(*halves))


def past_part(views: Floats, moves: Floats) -> Floats:
    """The part of each centred view that the moves until then explain."""
    total = np.cumsum(centred(moves))
    sums = [ahead(total, -near) - ahead(total, -far) for near, far in _spans(len(moves))]
    design = centred(np.column_stack(sums))
    weights = np.linalg.lstsq(design.T @ design, design.T @ views, rcond=1e-10)[0]
    fitted: Floats = design @ weights
    return fitted


def _spans(rows: int) -> list[tuple[int, int]]:
    """Single lags, then ever wider runs of them."""
    reach = reach_of(rows)
    singles = min(SINGLE_LAGS, reach // 2 + 1)
    edges = np.unique(np.append(np.arange(singles), np.geomspace(singles, reach + 1, 9).round()))
    return list(pairwise(edges.astype(int).tolist()))


def _shares(views: Floats, design: Floats, past: int) -> Floats:
    views, design = centred(views), centred(design)
    design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    # Cholesky's factor makes each regressor orthogonal to those before it: the past comes first.
    factor = np.linalg.cholesky(design.T @ design + 1e-9 * np.eye(design.shape[1]))
    whole = np.maximum(np.square(views).sum(axis=0), 1e-300)
    parts = np.square(np.linalg.solve(factor, design.T @ views)) / whole
    by_past = parts[:past].sum(axis=0)
    news = np.where(1 - by_past > LEAST_NEWS, 1 - by_past, np.inf)
    by_future = parts[past:].sum(axis=0) / news

    def beyond_chance(share: Floats, regressors: int) -> Floats:
        return 1 - (1 - share) / (1 - regressors / (len(views) - past))

    return np.array(
        [
            beyond_chance(by_past, past),
            beyond_chance(by_future, len(parts) - past),
            parts[past:].max(axis=0) / news,
        ]
    )
