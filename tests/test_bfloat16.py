"""bfloat16 products on each unit that this CPU has, and lane by lane on other instruction sets."""

import numpy as np
import pytest
from networks import assert_same_bits

import pynn
from pynn import GRU, LSTM, Conv1D, Dense, Flatten
from pynn.backends.cpu import _probe, isa

MIXED = "mixed_bfloat16"
UNITS = [("avx512", unit) for unit in _probe.bfloat16_units()]
UNITS += [(name, "avx512_bf16") for name in isa.AVAILABLE if name != "avx512"]


@pytest.fixture(params=UNITS, ids="-".join)
def unit(request, monkeypatch):
    monkeypatch.setattr(isa, "CHOSEN", request.param[0])
    monkeypatch.setattr(isa, "bfloat16", lambda: isa.Bfloat16[request.param[1].upper()])


def rounded(values):
    """To 8 significant bits, a tie away from zero."""
    fraction, exponent = np.frexp(np.float64(np.float32(values)))
    return np.ldexp(np.trunc(256 * fraction + np.copysign(0.5, fraction)) / 256, exponent)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def error(found, wanted):
    return np.abs(found - wanted).max() / np.abs(wanted).max()


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(1, 32, 32), (17, 33, 47), (64, 64, 96), (130, 49, 300), (40, 1100, 70), (600, 530, 290)],
)
def test_a_dense_layer_rounds_its_factors_and_nothing_else(unit, rows, inputs, outputs):
    model = pynn.Sequential([Dense(outputs)], (inputs,), seed=0, dtype=MIXED)
    kernel, bias = normal(inputs, outputs), normal(outputs)
    model.set_weights([kernel, bias])
    x, y = normal(rows, inputs), normal(rows, outputs)
    found = model.predict(x)
    assert error(found, rounded(x) @ rounded(kernel) + bias) < 2e-6
    dy = 2 * (np.float64(found) - y) / y.size
    kernel_gradient, bias_gradient = model.loss_and_gradients(x, y)[1]
    assert error(kernel_gradient, rounded(x).T @ rounded(dy)) < 1e-3  # dy's last bit may tip it
    assert error(bias_gradient, dy.sum(axis=0)) < 1e-5


MODELS = {
    "fused lstm": ([LSTM(32), Dense(2)], (5, 64), 40),
    "ragged lstm": ([LSTM(37, return_sequences=True), LSTM(50), Dense(1)], (6, 3), 21),
    "one sample": ([Dense(40), LSTM(33), Dense(1)], (9, 2), 1),
    "wide lstm": ([Dense(45), LSTM(330), Dense(1)], (4, 35), 19),
    "gru": ([Dense(35), GRU(100, return_sequences=True), Dense(33)], (7, 32), 70),
    "convolution": ([Conv1D(34, 3, activation="tanh"), Flatten(), Dense(40)], (20, 11), 50),
}


def pair_of(name):
    layers, shape, samples = MODELS[name]
    models = [pynn.Sequential(layers, shape, seed=1, dtype=dtype) for dtype in (MIXED, "float32")]
    return *models, normal(samples, *shape), normal(samples, *models[0].output_shape)


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_stay_near_float32(unit, name):
    mixed, exact, x, y = pair_of(name)
    assert 1e-5 < error(mixed.predict(x), exact.predict(x)) < 0.03
    for settings in [{}, {"depth": 2}][: len(y.shape) - 1]:
        found, wanted = (m.loss_and_gradients(x, y, **settings)[1] for m in (mixed, exact))
        assert max(map(error, found, wanted, strict=True)) < 0.03


@pytest.mark.parametrize("name", MODELS)
def test_the_bits_do_not_follow_the_threads(unit, name):
    results = []
    for threads in (1, 3):
        pynn.set_num_threads(threads)
        model, _, x, y = pair_of(name)
        model.fit(x, y, epochs=2, batch_size=len(x), progress=False)
        results.append([*model.get_weights(), model.predict(x)])
    assert_same_bits(*results)


def test_without_a_unit_it_computes_in_float32(monkeypatch):
    monkeypatch.setenv("PYNN_BFLOAT16", "none")
    mixed, exact, x, _ = pair_of("gru")
    assert_same_bits([mixed.predict(x)], [exact.predict(x)])


def test_a_unit_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(isa, "bfloat16_units", list)
    monkeypatch.setenv("PYNN_BFLOAT16", "amx")
    with pytest.raises(ValueError, match="PYNN_BFLOAT16 is 'amx', but this CPU has only none"):
        pair_of("gru")
