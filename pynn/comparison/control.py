"""The control: the same pipeline on coin-flipped copies of the bars."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pynn.comparison.statistics import LEVEL
from pynn.comparison.trial import Trial
from pynn.data.coin_flips import coin_flipped
from pynn.data.dataset import Dataset

FEWEST_COPIES = 19
# Not a seed that anyone would pick for coin flips of their own.
ENTROPY = 0x70796E6E_636F696E


def run_control(
    real: Trial,
    model: str,
    copies: int,
    add_networks: Callable[[Trial, str], None] | None,
) -> dict[str, Any]:
    """Rank `model`'s gain over the constant among the best gains on coin-flipped copies.

    A copy's best gain is at least ridge's, so ridge alone can rule a claim out. Networks are
    trained on a copy only while a claim stands; `add_networks` is None where none does. The
    p-value is exact once they have been trained on every copy, and a lower bound until then.
    """
    score = real.gain(model)
    gains: dict[int, float] = {}
    accuracies = []
    for number in range(copies):
        if copy := _copy(real, number):
            gains[number] = copy.gain("ridge")
            accuracies.append(copy.accuracy("ridge"))

    def matched() -> int:
        # A copy too short of labels to be scored counts against the claim.
        return copies - sum(gain < score for gain in gains.values())

    def p_value() -> float:
        return (1 + matched()) / (1 + copies)

    trained = 0
    for number in sorted(gains, key=lambda number: -gains[number]):  # the likeliest match first
        if add_networks is None or p_value() > LEVEL or not (copy := _copy(real, number)):
            break
        trained += 1
        add_networks(copy, f"control, copy {trained} of at most {copies}")
        gains[number] = max(copy.gain(name) for name in copy.learners)
    return {
        "model": model,
        "gain": score,
        "copies": copies,
        "copies_with_networks": trained,
        "matched": matched(),
        "p_value": p_value(),
        "p_value_is_exact": trained == copies,
        "passed": trained == copies and p_value() <= LEVEL,
        "gains": list(gains.values()),
        "ridge_accuracies": accuracies,
    }


def _copy(real: Trial, number: int) -> Trial | None:
    """Made afresh each time, so that only one copy is ever in memory."""
    bars = coin_flipped(real.dataset.frame, np.random.default_rng([ENTROPY, number]))
    try:
        return Trial(Dataset(bars, real.dataset.recipe), len(real.splits))
    except ValueError:
        return None
