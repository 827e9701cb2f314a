"""Keras on JAX at its best: one compiled step with donated buffers, and no `fit` around it."""

from itertools import cycle
from typing import Any

import jax
import keras

import pynn
from benchmarks.cases import Case, Job


def twin_of(model: pynn.Sequential) -> Any:
    """The same layers, penalties and weights."""
    layers = []
    for layer in model.layers:
        settings = layer.get_config()
        for key, value in settings.items():
            if key.endswith("regularizer") and value:
                settings[key] = keras.regularizers.L1L2(**value)
        layers.append(getattr(keras.layers, settings.pop("type"))(**settings))
    twin = keras.Sequential([keras.Input(model.input_shape), *layers])
    twin.set_weights(model.get_weights())
    return twin


def _values(variables: list[Any]) -> list[Any]:
    return [variable.value for variable in variables]


def _fresh_twin(case: Case) -> Any:
    twin = twin_of(case.model())
    fixed = _values(twin.non_trainable_variables)
    forward = jax.jit(lambda weights, x: twin.stateless_call(weights, fixed, x)[0])
    return twin, forward, _values(twin.trainable_variables)


def train(case: Case) -> Job:
    twin, forward, weights = _fresh_twin(case)
    optimizer = keras.optimizers.Adam()
    optimizer.build(twin.trainable_variables)
    x, y = (jax.numpy.split(jax.numpy.asarray(array), 4) for array in case.data(4))
    batches, check = cycle(list(zip(x, y, strict=True))), jax.device_get(forward(weights, x[0]))

    def advance(state: Any, x: Any, y: Any) -> Any:
        gradients = jax.grad(lambda weights: ((forward(weights, x) - y) ** 2).mean())(state[0])
        return optimizer.stateless_apply(state[1], gradients, state[0])

    step, state = jax.jit(advance, donate_argnums=0), (weights, _values(optimizer.variables))
    steps = 20 if case.flops(training=True) < 1e8 else 1  # short steps overlap their dispatch

    def call() -> None:
        nonlocal state
        for _ in range(steps):
            state = step(state, *next(batches))
        jax.block_until_ready(state)

    return Job(call, check, steps)


def predict(case: Case) -> Job:
    _, forward, weights = _fresh_twin(case)
    x = jax.numpy.asarray(case.data()[0])
    return Job(lambda: forward(weights, x).block_until_ready(), jax.device_get(forward(weights, x)))
