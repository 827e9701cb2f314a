"""Scores of models that give positions: Sharpe ratios, and how much of them is luck."""

from dataclasses import dataclass
from math import e, sqrt
from statistics import NormalDist

import numpy as np

from pynn.comparison.schema import TestScore
from pynn.comparison.statistics import Bootstrap, interval_of
from pynn.comparison.trading import Ledger
from pynn.comparison.trading.ledger import periods_per_year, sharpe_ratio
from pynn.comparison.trial import Trial
from pynn.data.arrays import Floats
from pynn.forecasting.positions import positions


def deflated_sharpe(
    ratio: float, periods: int, skew: float, kurtosis: float, trials: int, variance: float
) -> float:
    """The chance that a Sharpe ratio is above what the best of so many trials gets by luck.

    After Bailey and López de Prado. `ratio`, and `variance` among the trials, are for one period.
    """
    normal, gamma, luck = NormalDist(), float(np.euler_gamma), 0.0
    if trials > 1:
        quantiles = [normal.inv_cdf(1 - 1 / count) for count in (trials, trials * e)]
        luck = sqrt(variance) * ((1 - gamma) * quantiles[0] + gamma * quantiles[1])
    spread = max(1 - skew * ratio + (kurtosis - 1) * ratio**2 / 4, 1e-12)
    return normal.cdf((ratio - luck) * sqrt((periods - 1) / spread))


@dataclass(frozen=True)
class Portfolios:
    """What each model's position, as the mean of its seeds, earned."""

    ledger: Ledger
    positions: dict[str, Floats]
    returns: dict[str, Floats]
    """For each time, after whatever costs are known."""
    learners: list[str]

    @classmethod
    def of(cls, trial: Trial, ledger: Ledger) -> Portfolios:
        held = {
            n: positions(trial.dataset, trial.rows, trial.mean_forecast(n)) for n in trial.entries
        }
        returns = {name: ledger.by_time(ledger.fill(each).net) for name, each in held.items()}
        return cls(ledger, held, returns, trial.learners)

    @property
    def losses(self) -> dict[str, Floats]:
        """Their means are minus the Sharpe ratios, so the tests of errors serve here too."""
        return {name: -each / (each.std() or 1) for name, each in self.returns.items()}

    def add_scores(self, name: str, test: TestScore, bootstrap: Bootstrap) -> None:
        ledger, returns = self.ledger, self.returns[name]
        test["sharpe"], test["sharpe_before_costs"] = ledger.sharpe(self.positions[name])
        mean, square = bootstrap.means(returns), bootstrap.means(returns**2)
        ratios = mean / np.sqrt(np.maximum(square - mean**2, 1e-300))
        test["sharpe_interval"] = interval_of(ratios * sqrt(ledger.periods_per_year))
        if name in self.learners:
            test["deflated_sharpe"] = self._deflated(returns)
        fills = ledger.fill(self.positions[name])
        for symbol, slots in zip(ledger.symbols, ledger.slots, strict=True):
            if score := test.get("symbols", {}).get(ledger.names[symbol]):
                periods = periods_per_year(ledger.times_of(slots))
                net = fills.net[slots][:-1].copy()
                net[-1] += fills.net[slots][-1]  # closing the position
                score["sharpe"] = sharpe_ratio(net, periods)
                score["sharpe_before_costs"] = sharpe_ratio(fills.gross[slots][:-1], periods)

    def _deflated(self, returns: Floats) -> float:
        standard = (returns - returns.mean()) / (returns.std() or 1)
        tried = [sharpe_ratio(self.returns[name], 1) for name in self.learners]
        # A few trials can agree by chance, but luck alone spreads their ratios by this much.
        variance = max(float(np.var(tried, ddof=min(len(tried) - 1, 1))), 1 / len(returns))
        skew, kurtosis = (float(np.mean(standard**power)) for power in (3, 4))
        ratio = sharpe_ratio(returns, 1)
        return deflated_sharpe(ratio, len(returns), skew, kurtosis, len(tried), variance)
