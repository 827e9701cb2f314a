"""Recipes, purged splits and coin-flipped copies."""

import json
from pathlib import Path

import numpy as np
import pytest
from markets import led_table, simulated_bars, with_another_future

from pynn.data.coin_flips import coin_flipped
from pynn.data.indicators import zigzag
from pynn.data.recipe import Recipe
from pynn.data.sources import load_dataset

BARS = simulated_bars(3000, 0)
TASKS = [{}, {"label": "return", "horizon": 7}, {"target": "close", "horizon": 3}]


@pytest.mark.parametrize("task", TASKS)
def test_every_label_is_final_before_the_next_part_starts(task):
    dataset = load_dataset(BARS, **task)
    assert dataset.test_periods(3) == [(1500, 2000), (2000, 2500), (2500, 3000)]
    for start, stop in dataset.test_periods(3):
        split = dataset.split((start, stop))
        assert split.train[0] == dataset.recipe.warm_up + 39
        assert dataset.labels.final[split.train].max() < split.validation[0]
        assert dataset.labels.final[split.validation].max() < start
        np.testing.assert_array_equal(split.test, np.arange(start, stop))


@pytest.mark.parametrize("task", TASKS)
def test_scaling_comes_from_training_rows_only(task):
    split = load_dataset(BARS, **task).split((2000, 3000))
    changed = with_another_future(BARS, 1999, seed=1, jump=3)
    assert load_dataset(changed, **task).split((2000, 3000)).recipe.to_dict() == (
        split.recipe.to_dict()
    )


def test_the_books_scaling_and_the_way_back_to_prices():
    dataset = load_dataset(BARS)
    split = dataset.split()
    np.testing.assert_array_equal(np.abs(split.inputs[split.train, 1:]).max(axis=0), 1)
    np.testing.assert_array_equal(np.abs(split.targets[split.train]).max(axis=0), 1)
    np.testing.assert_allclose(split.inputs[:, 0], dataset.features[:, 0] / 50 - 1, atol=1e-7)
    line, close = zigzag(BARS["high"], BARS["low"]), BARS["close"].to_numpy()
    vertex = next(price for price in line[501:] if not np.isnan(price))
    _, distance = split.recipe.to_user_units(split.targets[500], close[500])
    assert distance == pytest.approx(vertex - close[500], rel=1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_a_recipe_survives_json(task):
    split = load_dataset(BARS, **task).split()
    restored = Recipe.from_dict(json.loads(json.dumps(split.recipe.to_dict())))
    np.testing.assert_array_equal(restored.inputs(BARS), split.inputs)


def test_a_stored_recipe_still_reads_and_a_damaged_one_is_refused():
    stored = json.loads((Path(__file__).parent / "fixtures" / "recipe-1.json").read_text())
    recipe = Recipe.from_dict(stored)
    table = led_table(2).assign(level=[10.0, 50.0])[["level"]]
    np.testing.assert_array_equal(recipe.inputs(table), [[-2.5, np.nan], [5, 3]])
    assert recipe.to_user_units(np.array([2.0]), 50.0) == 51
    for damage in ({"format": 2}, {"window": 0}, {"columns": ["level", "x"]}, {"scaling": [1]}):
        with pytest.raises(ValueError, match="stored recipe"):
            Recipe.from_dict(stored | damage)


def test_windows_that_touch_missing_values_are_dropped_and_counted():
    table = led_table(300)
    table.iloc[[50, 200, 201], 0] = table.iloc[120, 1] = np.nan
    dataset = load_dataset(table, target="level", window=5, horizon=2)
    expected = [
        row
        for row in range(5, 298)
        if table.iloc[row - 5 : row + 1].notna().all(axis=None)
        and not np.isnan(table["level"].iloc[row + 2])
    ]
    assert dataset.labelled.tolist() == expected
    assert dataset.dropped == 293 - len(expected) == 20


def test_other_columns_and_other_periods_are_refused():
    recipe = load_dataset(BARS).recipe
    recipe.check(BARS.drop(BARS.index[100:900]))
    with pytest.raises(ValueError, match="5 min apart, but these are 1 h apart"):
        recipe.check(BARS.iloc[::12])
    with pytest.raises(ValueError, match=r"lacks columns.*low"):
        recipe.check(BARS.drop(columns="low"))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (BARS[:250], {}, "too few bars"),
        (BARS[:5], {"label": "return"}, "too few bars"),
        (BARS, {"window": 10**6}, "too few bars"),
        (BARS, {"label": "return", "horizon": 10**6}, "too few bars"),
        (BARS, {"horizon": 5}, "no horizon"),
        (BARS, {"label": "trend"}, "'trend'"),
        (BARS, {"label": "return", "target": "close"}, "not both"),
        (BARS, {"target": "price"}, "no numeric column 'price'.*close"),
        (BARS.assign(gappy=[1, 2, np.nan] * 1000), {"target": "close"}, "missing.*'gappy'"),
    ],
)
def test_bad_requests_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        load_dataset(frame, **options).split()


def test_coin_flips_keep_each_bars_size_and_lose_its_direction():
    bars = simulated_bars(4000, 3, lambda last: 0.6 * last).round(4)
    copy = coin_flipped(bars, np.random.default_rng(0))
    real, flipped = (np.diff(np.log(frame["close"])) for frame in (bars, copy))
    np.testing.assert_allclose(np.abs(flipped), np.abs(real), atol=1e-14)
    np.testing.assert_array_equal(flipped == 0, real == 0)
    np.testing.assert_allclose(copy["high"] / copy["low"], bars["high"] / bars["low"])
    assert (copy["high"] >= copy[["open", "close"]].max(axis=1)).all()
    assert np.corrcoef(real[1:], real[:-1])[0, 1] > 0.5
    assert abs(np.corrcoef(flipped[1:], flipped[:-1])[0, 1]) < 0.06
