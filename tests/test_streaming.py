import copy
import pickle

import numpy as np
import pytest
from networks import assert_close, assert_same_bits, build, data_for

import pynn
from pynn import GRU, LSTM, Conv1D, Dense


def causal(device="cpu"):
    layers = [
        Conv1D(7, 3, padding="causal", dilation_rate=2, activation="swish"),
        pynn.Dropout(0.5),
        LSTM(17, return_sequences=True),
        Conv1D(3, 2, padding="causal"),
        GRU(7, return_sequences=True),
        Dense(2),
    ]
    return build(layers, (None, 3), "float32", device)


def test_one_pass_chunks_and_single_steps_agree(kernels):
    model = causal(kernels)
    rows = data_for(model, 1, steps=40)[0][0]
    whole, stream = model.predict(rows[None])[0], model.stream()
    steps = [stream.step(row) for row in rows]
    stream.reset()
    chunks = np.concatenate([stream.run(part) for part in np.split(rows, [1, 3, 20])])
    assert_same_bits([np.array(steps), chunks], [whole, whole])


def test_a_long_run_matches_one_pass():
    model = causal()
    x, _ = data_for(model, 1, steps=9000)
    assert_same_bits([model.stream().run(x[0])], model.predict(x))


def test_a_last_step_model_streams_its_forecast_for_each_prefix():
    model = build([LSTM(7), Dense(2)], (None, 3))
    x, _ = data_for(model, 1)
    expected = np.concatenate([model.predict(x[:, : t + 1]) for t in range(7)])
    assert_close(model.stream().run(x[0]), expected, 1e-14)


def test_state_rolls_back_and_is_a_copy(device):
    stream, rows = causal(device).stream(), np.random.default_rng(0).standard_normal((9, 3))
    stream.run(rows[:7])
    saved, twins = stream.state, [copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))]
    expected = stream.step(rows[7])
    for _ in range(2):
        stream.step(rows[8])
        stream.state = saved
        assert_same_bits([stream.step(rows[7])], [expected])
    assert_same_bits([twin.step(list(rows[7])) for twin in twins], [expected] * 2)


def test_a_refused_row_leaves_the_state(device):
    stream = causal(device).stream()
    stream.step([1, 2, 3])
    saved = stream.state
    for act, cause in [
        (lambda: stream.step(np.array([1, np.nan, 3], "float32")), "is NaN"),
        (lambda: stream.step(np.ones(4, "float32")), r"must have shape \(3,\)"),
        (lambda: stream.step("abc"), "real numbers"),
        (lambda: stream.run([[1, 2, 3]] * 5000 + [[0, 0, np.inf]]), r"rows\[5000, 2\] is infinite"),
        (lambda: stream.run(np.ones((5, 4))), r"rows must have shape \(n, 3\)"),
        (lambda: setattr(stream, "state", saved[1:]), "the state has shape"),
        (lambda: setattr(stream, "state", saved * np.nan), "not finite"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            act()
        assert_same_bits([stream.state], [saved])


def test_a_stream_follows_new_weights(device):
    model = causal(device)
    stream, (x, y) = model.stream(), data_for(model, 4)
    stream.step(x[0, 0])
    model.fit(x, y, progress=False)
    stream.reset()
    assert_same_bits([stream.step(x[0, 0])], [model.predict(x)[0, 0]])


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (Conv1D(2, 3, padding="same"), "conv1d_0 has padding='same'"),
        (Conv1D(2, 3, 2, "causal"), "skips steps"),
        (pynn.MaxPooling1D(), "maxpooling1d_0 mixes the steps"),
        (pynn.Flatten(), "flatten_0 mixes the steps"),
    ],
)
def test_a_model_that_cannot_stream_says_why(layer, cause):
    with pytest.raises(ValueError, match=cause):
        pynn.Sequential([layer], (8, 2)).stream()
