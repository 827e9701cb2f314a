"""The page, the terminal's text and the closing command, for each kind of task."""

import re
import shlex
from html import unescape

import numpy as np
import pandas as pd
import pytest
from markets import QUICK, led_table, simulated_bars

import pynn
from pynn.cli import main
from pynn.comparison.commands import commands
from pynn.comparison.importance import permutation_importance
from pynn.comparison.report import formats, wording
from pynn.data.sources import load_dataset

HOSTILE = '=1+1,"<script>$\\x$'


def page_of(result):
    page = (result.folder / "report.html").read_text("utf-8")
    pictures = {path.stem for path in result.folder.glob("*.png")}
    assert page.count('src="data:image/png') == page.count("src=") == len(pictures)
    assert "<script" not in page
    text = " ".join(unescape(re.sub(r"<[^>]*>", " ", page.partition("<details")[0])).split())
    assert not re.search(r"\b(None|nan|inf)\b", text + str(result))
    return text, pictures


def closing_command(result):
    return shlex.split(result.closing_lines().splitlines()[-1].replace("\\", "/"))[1:]


def test_the_closing_command_trains_what_was_traded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bars = simulated_bars(4000, 1, lambda last: 0.25 * last)
    bars.to_csv("bars.csv", index_label="time")
    settings = QUICK | {"epochs": 1, "learning_rate": 1e-6, "spread": 1e-5, "out": "out"}
    result = pynn.compare("bars.csv", label="return", **settings)
    trading, (text, pictures) = result.results["trading"], page_of(result)
    assert pictures == {"scores", "control", "trading", "decay", "loss", "accuracy"}
    assert trading["model"] == "ridge"
    assert wording.trading(trading).startswith("Trading ridge breaks even at a spread of 0.000")
    assert wording.trading(trading) in text
    assert wording.trading(trading) in " ".join(str(result).split())
    assert result.results["importance"]["features"][0]["name"] == "change"
    assert main(closing_command(result)) == 0
    shipped = pynn.load("ridge.safetensors").positions(bars)
    traded = np.sign(result.forecasts["ridge:direction"])
    assert (shipped[traded.index] == traded).mean() > 0.8


def test_a_network_ships_as_the_mean_of_its_seeds_and_a_rival_has_no_command():
    options = {
        "seeds": 3,
        "folds": 2,
        "test_from": "2020",
        "validate_from": "2019",
        "rivals": {"r": 0},
    }
    assert commands("a.csv", None, options, "lstm")["train"].endswith("lstm.safetensors --seeds 3")
    assert commands("a.csv", None, options, "ridge")["train"].endswith("ridge.safetensors")
    assert commands("a.csv", None, options, "r")["train"] is None


def test_an_accuracy_stands_beside_what_needs_no_skill():
    returns = simulated_bars(2000, 0)["close"].pct_change().dropna().to_frame("r")
    result = pynn.compare(returns, target="r", **QUICK)
    free = result.results["statistics"]["free_accuracy"]
    assert free >= result.models["constant"]["test"]["accuracy"]
    assert re.search(rf"^\(no skill\) +{free:.3f} +the ", str(result), re.MULTILINE)


def test_a_pool_of_positions_shows_each_symbol_and_keeps_names_as_text(tmp_path):
    closes = pd.DataFrame(
        {name: simulated_bars(1500, len(name))["close"] for name in ("A", HOSTILE)}
    )
    settings = {"window": 4, "seeds": 1, "folds": 1, "epochs": 1, "commission": 3}
    result = pynn.compare(closes, pool=True, label="position", out=tmp_path, **settings)
    text, pictures = page_of(result)
    assert pictures == {"scores", "control", "trading", "decay", "loss"}
    assert HOSTILE in text
    assert "accuracy" not in str(result)
    assert "Sharpe before costs, at a delay of" in str(result)
    written = pd.read_csv(tmp_path / "forecasts.csv")
    assert set(written["symbol"]) == {"A", f"'{HOSTILE}"}
    assert list(written) == ["time", "symbol", *result.forecasts]
    np.testing.assert_allclose(written.iloc[:, 2:], result.forecasts, 1e-12, 1e-15)


@pytest.mark.parametrize(("horizon", "more"), [(1, {"accuracy"}), ([1, 2, 6], {"steps"})])
def test_quantiles_and_steps_get_their_figures(tmp_path, horizon, more):
    table = led_table(900).rename(columns={"level": HOSTILE})
    task = {
        "target": HOSTILE,
        "horizon": horizon,
        "quantiles": [0.1, 0.5, 0.9],
        "suite": "windowed",
    }
    result = pynn.compare(table, out=tmp_path, **QUICK | task | {"seeds": 2})
    text, pictures = page_of(result)
    assert pictures == {"scores", "fan", "loss", *more}
    assert f"ridge {result.models['ridge']['test']['coverage']['share']:.1%}" in text
    assert ("MSE at step" in str(result)) == ("steps" in more)
    assert ("right directions at the last step" in text) == ("steps" in more)
    assert list(pd.read_csv(tmp_path / "forecasts.csv", index_col=0)) == list(result.forecasts)


def test_importance_is_what_a_known_model_loses_without_each_feature():
    tables = {name: led_table(3000, seed) for seed, name in enumerate("AB")}
    tables["A"].iloc[2500, 0] = np.nan
    dataset = load_dataset(tables, pool=True, target="level", window=2, features=["lead", "level"])
    splits = [dataset.split(period) for period in dataset.test_periods(2)]

    def forecast(fold, split):
        assert np.isfinite(split.inputs[np.append(split.test, split.test - 1)]).all()
        return split.inputs[split.test, 0]

    truth = np.concatenate([forecast(0, split) for split in splits])
    found = permutation_importance("m", splits, forecast, lambda f: np.mean((f - truth) ** 2))
    used, unused = found["features"]
    # An independent draw in place of a standardised value doubles its variance in the error.
    assert (used["name"], used["increase"]) == ("lead", pytest.approx(2, rel=0.1))
    assert found["loss"] == unused["highest"] == unused["lowest"] == 0


def test_a_heading_may_hold_any_text():
    table = formats.table([{"a|b|": "1", "x|1": "2", "x|2": "3"}, {"a|b|": "4"}])
    assert (table.heading, table.rows) == (["a|b", "x", "x"], [["1", "2", "3"], ["4", "-", "-"]])
