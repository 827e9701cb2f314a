"""Every layer, loss and optimiser against the oracle, on every instruction set and device."""

from functools import cache

import numpy as np
import oracle
import pytest
from networks import TOLERANCE, assert_close, assert_same_bits, build, data_for

import pynn
from pynn import GRU, LSTM, Conv1D, Conv2D, Dense, Flatten
from pynn.backends.cpu import fusion

PENALTY = pynn.L1L2(1e-3, 1e-2)


def sized_cases(n):
    """Each layer follows one with weights, so that its input gradient is tested too."""
    return {
        f"dense-{n}": ((n,), n, [Dense(n, "tanh"), Dense(n + 1, use_bias=False)]),
        f"lstm-{n}": ((5, n), n, [LSTM(n, return_sequences=True), LSTM(n)]),
        f"gru-{n}": ((5, n), n, [GRU(n, return_sequences=True), GRU(n)]),
        f"conv1d-{n}": ((n + 2, 2), 3, [Dense(n), Conv1D(n, 3), pynn.MaxPooling1D(2, 1, "same")]),
        f"conv2d-{n}": ((4, 3, n), n, [Dense(n), Conv2D(n, 2), pynn.AveragePooling2D(2, 1)]),
    }


CASES = {name: case for n in (1, 7, 17, 41) for name, case in sized_cases(n).items()}
CASES |= {name: ((3, 5), 9, [Dense(19, name), Dense(2)]) for name in oracle.ACTIVATIONS}
CASES |= {
    f"{pool.__name__}-{padding}": (shape, 4, [Dense(3), pool(size, stride, padding), Flatten()])
    for padding in ("valid", "same")
    for pool, shape, size, stride in [
        (pynn.MaxPooling1D, (11, 2), 3, 2),
        (pynn.AveragePooling1D, (11, 2), 4, None),
        (pynn.MaxPooling2D, (7, 6, 2), (3, 2), (2, 1)),
        (pynn.AveragePooling2D, (7, 6, 2), (2, 3), (1, 2)),
    ]
}
CASES |= {
    f"conv1d-{padding}-{stride}-{dilation}": (
        (12, 2),
        3,
        [Dense(3), Conv1D(5, 4, stride, padding, dilation_rate=dilation)],
    )
    for padding in ("valid", "same", "causal")
    for stride, dilation in ((1, 1), (3, 1), (1, 3))
}
CASES |= {
    "conv2d-same": ((7, 6, 2), 3, [Dense(1), Conv2D(4, (3, 4), (2, 3), "same")]),
    "conv1d-long": (
        (30, 16),
        2,
        [Conv1D(16, 3, dilation_rate=2), Conv1D(32, 2, padding="same"), Conv1D(17, 3, 1, "causal")],
    ),
    "conv-pointwise": ((6, 2), 3, [Dense(3), Conv1D(4, 1)]),
    "book-conv": (
        (10, 4),
        5,
        [
            pynn.Reshape((10, 4, 1)),
            Conv2D(8, (3, 1), activation="swish", kernel_regularizer=PENALTY),
            pynn.MaxPooling2D((2, 1), strides=1),
            Flatten(),
            Dense(2, bias_regularizer=PENALTY),
        ],
    ),
    "reshaped-lstm": ((6, 3), 5, [LSTM(14), pynn.Reshape((-1, 2)), LSTM(7, use_bias=False)]),
    "penalised-gru": ((6, 3), 5, [GRU(7, use_bias=False, recurrent_regularizer=PENALTY)]),
    "many-tiles": ((40, 4), 203, [LSTM(17), Dense(2)]),
    "long": ((150, 2), 2, [GRU(7, return_sequences=True), LSTM(7)]),
    "team-lstm": ((4, 150), 19, [Dense(140), LSTM(200, return_sequences=True), Dense(3)]),
    "team-gru": ((4, 9), 70, [Dense(9), GRU(270)]),
    "team-dense": ((700,), 300, [Dense(530, "swish"), Dense(40, "softmax")]),
    "team-narrow": ((700,), 21, [Dense(450, "tanh"), Dense(3)]),
    "team-wide": ((301, 29), 141, [Flatten(), Dense(19, "tanh", kernel_regularizer=PENALTY)]),
    "team-wide-inside": ((300, 2), 530, [Dense(7), Flatten(), Dense(9, use_bias=False)]),
    "narrow-tiles": ((6001,), 70, [Dense(3)]),
    "narrow-conv": ((30, 9), 5, [Dense(23), Conv1D(2, 5, use_bias=False)]),
}
CASES |= {f"narrow-{n}": ((3, 2), 7, [Dense(149, "tanh"), Dense(n)]) for n in range(1, 9)}
CUT_UP = ["many-tiles", "book-conv", "narrow-tiles", *(n for n in CASES if n.startswith("team"))]


@cache
def expected(name, loss="mse", warm_up=0, depth=None):
    shape, samples, layers = (CASES | LOSS_CASES | DEPTH_CASES)[name]
    model = build(layers, shape)
    x, y = data_for(model, samples)
    weights = model.get_weights()
    outputs, _ = oracle.forward(layers, weights, x)
    return x, y, outputs, *oracle.loss_and_gradients(layers, weights, x, y, loss, warm_up, depth)


def assert_matches(model, name, **settings):
    x, y, outputs, loss, gradients = expected(name, **settings)
    found_loss, found_gradients = model.loss_and_gradients(x, y, **settings)
    tolerance = TOLERANCE[model.dtype]
    assert_close(model.predict(x), outputs, tolerance)
    assert_close(found_loss, loss, tolerance)
    assert_close(found_gradients, list(gradients), tolerance)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_outputs_and_gradients(name, dtype, kernels):
    pynn.set_num_threads(3)
    shape, _, layers = CASES[name]
    assert_matches(build(layers, shape, dtype, kernels), name)


@pytest.mark.parametrize("stem", [[], [Dense(7)], [pynn.BatchNormalization()]])
def test_a_wide_layer_learns_from_shuffled_windows_as_a_plain_one_does(stem, monkeypatch):
    rng = np.random.default_rng(0)
    x = pynn.Windows(rng.standard_normal((1100, 7)), 300, rng.permutation(801))
    y = rng.standard_normal((801, 9))

    def trained():
        model = build([*stem, Flatten(), Dense(9)], (300, 7))
        model.fit(x, y, batch_size=400, epochs=2, verbose=0)  # the last batch leaves shards empty
        return [*model.get_weights(), model.predict(x)]

    wide = trained()
    monkeypatch.setattr(fusion, "FEWEST_WIDE_INPUTS", np.inf)
    assert_close(wide, trained(), 1e-8)


LOSS_CASES = {
    "linear-end": ((3, 4), 9, [Dense(5)]),
    "sigmoid-end": ((3, 4), 9, [Dense(5, "sigmoid")]),
    "softmax-end": ((3, 4), 9, [Dense(5, "softmax")]),
}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    ("loss", "name"),
    [(loss, "linear-end") for loss in ("mae", "huber")]
    + [
        (f"{kind}_crossentropy", name)
        for kind in ("binary", "categorical")
        for name in ("sigmoid-end", "softmax-end")
    ],
)
def test_losses(loss, name, dtype, kernels):
    shape, _, layers = LOSS_CASES[name]
    assert_matches(build(layers, shape, dtype, kernels), name, loss=loss)


DEPTH_CASES = {
    "stack": (
        (14, 3),
        3,
        [LSTM(7, return_sequences=True), GRU(17, return_sequences=True), Dense(2)],
    ),
    "last-step": ((14, 3), 3, [GRU(7, return_sequences=True), LSTM(17)]),
    "wide": ((6, 3), 2, [LSTM(130, return_sequences=True), GRU(150, return_sequences=True)]),
    "one-long-run": ((560, 41), 1, [Dense(41), LSTM(41, return_sequences=True), Dense(2)]),
}


@pytest.mark.parametrize(
    ("name", "depth"),
    [(name, depth) for name in ("stack", "last-step") for depth in (1, 2, 5, 14, None)]
    + [("one-long-run", 3), ("wide", 2), ("wide", None)],
)
def test_truncated_gradients(name, depth, kernels):
    pynn.set_num_threads(3)
    shape, _, layers = DEPTH_CASES[name]
    warm_up = 0 if name == "last-step" else 4
    assert_matches(build(layers, shape, device=kernels), name, depth=depth, warm_up=warm_up)


OPTIMIZERS = [
    pynn.SGD(0.05),
    pynn.SGD(0.05, 0.9, clipvalue=0.01),
    pynn.SGD(0.05, 0.9, nesterov=True, clipnorm=0.05),
    pynn.RMSprop(0.01),
    pynn.RMSprop(0.01, momentum=0.5, global_clipnorm=0.1),
    pynn.Adam(0.01),
    pynn.AdamW(0.01, 0.1),
]
STEPPED = [(optimizer, "book-conv") for optimizer in OPTIMIZERS]
STEPPED += [(pynn.Adam(0.01), name) for n in (1, 7, 17, 41) for name in sized_cases(n)]
STEPPED += [(pynn.SGD(0.05, clipnorm=0.01), "team-lstm")]


@cache
def expected_weights(optimizer, name):
    shape, _, layers = CASES[name]
    x, y, *_ = expected(name)
    weights = build(layers, shape).get_weights()
    return oracle.optimise(
        optimizer, weights, lambda at: oracle.loss_and_gradients(layers, at, x, y)[1], 10
    )


@pytest.mark.parametrize(("optimizer", "name"), STEPPED)
def test_ten_optimiser_steps(optimizer, name, kernels):
    shape, samples, layers = CASES[name]
    model = build(layers, shape, device=kernels)
    x, y, *_ = expected(name)
    model.fit(x, y, epochs=10, batch_size=samples, optimizer=optimizer, progress=False)
    assert_close(model.get_weights(), expected_weights(optimizer, name), 1e-9)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_optimiser_steps_in_float32(optimizer, kernels):
    shape, samples, layers = CASES["book-conv"]
    model = build(layers, shape, "float32", kernels)
    x, y, *_ = expected("book-conv")
    model.fit(x, y, epochs=10, batch_size=samples, optimizer=optimizer, progress=False)
    assert_close(model.get_weights(), expected_weights(optimizer, "book-conv"), 1e-3)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", ["sigmoid", "tanh", "swish"])
def test_activations_keep_their_relative_accuracy(name, dtype, kernels):
    model = pynn.Sequential([Dense(1, name)], (1,), dtype=dtype, device=kernels)
    model.set_weights([[[1.0]], [0.0]])
    sizes = np.geomspace(1e-20, 80, 4001).astype("float32")
    x = np.concatenate([-sizes, [0], sizes])[:, None]
    rtol = {"float32": 1e-6, "float64": 2e-15}[dtype]
    np.testing.assert_allclose(model.predict(x), oracle.ACTIVATIONS[name](x), rtol=rtol)
    assert np.isfinite(model.predict([[3e38], [-3e38]])).all()


@pytest.mark.parametrize("name", CUT_UP)
def test_same_bits_at_any_thread_count(name, kernels):
    shape, samples, layers = CASES[name]
    results = []
    for threads in (1, 2, 5):
        pynn.set_num_threads(threads)
        model = build([pynn.Dropout(0.1), *layers], shape, "float32", kernels)
        x, y = data_for(model, 2 * samples + 3)
        optimizer = pynn.Adam(global_clipnorm=0.01)
        history = model.fit(x, y, epochs=2, batch_size=samples, optimizer=optimizer, progress=False)
        results.append(
            [history["loss"], model.evaluate(x, y), model.predict(x), *model.get_weights()]
        )
    assert_same_bits(results[1], results[0])
    assert_same_bits(results[2], results[0])


@pytest.mark.parametrize("name", CUT_UP)
def test_a_prediction_does_not_depend_on_its_batch(name, kernels):
    shape, _, layers = CASES[name]
    model = build(layers, shape, "float32", kernels)
    x, _ = data_for(model, 150)
    whole = model.predict(x)
    for count in (1, 2, 5, 33):
        assert_same_bits([model.predict(x[-count:])], [whole[-count:]])


@pytest.mark.parametrize("seed", range(12))
def test_random_stacks(seed, kernels):
    rng = np.random.default_rng(seed)
    pynn.set_num_threads(int(rng.integers(1, 5)))

    def draw():
        units, kind = int(rng.choice([1, 7, 17, 41])), rng.integers(5)
        return [
            Dense(units, str(rng.choice(["swish", "tanh", "linear"]))),
            LSTM(units, return_sequences=True),
            GRU(units, return_sequences=True),
            Conv1D(units, int(rng.integers(1, 5)), int(rng.integers(1, 3)), "same"),
            pynn.AveragePooling1D(2, padding="same"),
        ][kind]

    layers = [Dense(3), draw(), draw(), draw()]
    model = build(layers, (None, int(rng.integers(1, 20))), device=kernels)
    x, y = data_for(model, int(rng.integers(1, 70)), steps=int(rng.integers(1, 12)))
    depth = [None, 1, 3][seed % 3]
    loss, gradients = oracle.loss_and_gradients(layers, model.get_weights(), x, y, depth=depth)
    found = model.loss_and_gradients(x, y, depth=depth)
    assert_close([found[0], *found[1]], [loss, *gradients], 1e-10)
