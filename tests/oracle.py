"""Naive NumPy twins of every layer, loss and optimiser, differentiated by autograd.

They read a layer's settings and share no code with pynn.
"""

import itertools

import autograd.numpy as np
from autograd import value_and_grad
from autograd.tracer import getval


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "linear": lambda x: x,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.where(x > 0, x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.2 * x),
    "swish": lambda x: x * sigmoid(x),
    "softmax": lambda x: np.exp(x) / np.sum(np.exp(x), axis=-1, keepdims=True),
}


def huber(p, y):
    return np.mean(np.where(np.abs(p - y) <= 1, (p - y) ** 2 / 2, np.abs(p - y) - 0.5))


LOSSES = {
    "mse": lambda p, y: np.mean((p - y) ** 2),
    "mae": lambda p, y: np.mean(np.abs(p - y)),
    "huber": huber,
    "binary_crossentropy": lambda p, y: -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)),
    "categorical_crossentropy": lambda p, y: (
        -np.mean(np.sum(y * np.log(p / np.sum(p, axis=-1, keepdims=True)), axis=-1))
    ),
}


def windows(length, size, stride, dilation, padding):
    """For each output position, the (cell, input position) pairs that lie inside the input."""
    reach = (size - 1) * dilation + 1
    count = (length - reach) // stride + 1 if padding == "valid" else (length - 1) // stride + 1
    before = {"valid": 0, "causal": reach - 1}.get(padding)
    if before is None:
        before = max((count - 1) * stride + reach - length, 0) // 2
    places = [[(k, i * stride - before + k * dilation) for k in range(size)] for i in range(count)]
    return [[(k, at) for k, at in place if 0 <= at < length] for place in places]


def slide(x, sizes, strides, dilations, padding, combine):
    settings = zip(x.shape[1:], sizes, strides, dilations, strict=False)
    axes = [windows(*axis, padding) for axis in settings]
    results = []
    for place in itertools.product(*axes):
        cells = [tuple(zip(*cell, strict=True)) for cell in itertools.product(*place)]
        results.append(combine([(k, x[(slice(None), *at)]) for k, at in cells]))
    return np.reshape(np.stack(results, axis=1), (len(x), *map(len, axes), -1))


def lstm_step(x, state, kernel, recurrent, bias=0):
    i, f, g, o = np.split(np.dot(x, kernel) + np.dot(state[0], recurrent) + bias, 4, axis=1)
    c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(x, state, kernel, recurrent, bias=(0, 0)):
    xz, xr, xn = np.split(np.dot(x, kernel) + bias[0], 3, axis=1)
    hz, hr, hn = np.split(np.dot(state[0], recurrent) + bias[1], 3, axis=1)
    z = sigmoid(xz + hz)
    return (z * state[0] + (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn),)


def recur(layer, x, weights, depth):
    step = lstm_step if type(layer).__name__ == "LSTM" else gru_step
    states = [(np.zeros((len(x), layer.units)),) * 2]
    for t in range(x.shape[1]):
        states.append(step(x[:, t], states[-1], *weights))
    outputs = [state[0] for state in states[1:]]
    for t in range(x.shape[1] if depth else 0):
        first = max(0, t - depth + 1)
        state = [getval(part) for part in states[first]]  # the gradient stops here
        for u in range(first, t + 1):
            state = step(x[:, u], state, *weights)
        outputs[t] = state[0]
    return np.stack(outputs, axis=1) if layer.return_sequences else outputs[-1]


def apply_layer(layer, x, weights, depth):
    kind = type(layer).__name__
    if kind in ("LSTM", "GRU"):
        return recur(layer, x, weights, depth)
    if "Pooling" in kind:
        reduce = np.max if kind.startswith("Max") else np.mean

        def pooled(cells):
            return reduce(np.stack([value for _, value in cells]), axis=0)

        return slide(x, layer.pool_size, layer.strides, (1, 1), layer.padding, pooled)
    if kind == "Dense":
        x = np.dot(x, weights[0])
    elif kind.startswith("Conv"):

        def convolved(cells):
            return sum(np.dot(value, weights[0][k]) for k, value in cells)

        geometry = (layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding)
        x = slide(x, *geometry, convolved)
    elif kind == "Dropout":
        return x
    else:
        return np.reshape(x, (len(x), *getattr(layer, "target_shape", [-1])))
    return ACTIVATIONS[layer.activation](x + (weights[1] if layer.use_bias else 0))


def forward(layers, weights, x, depth=None):
    """The outputs and the penalty."""
    weights, penalty = iter(weights), 0
    for layer in layers:
        names = [n for n in ("kernel", "recurrent", "bias") if hasattr(layer, n + "_regularizer")]
        own = {name: next(weights) for name in names if name != "bias" or layer.use_bias}
        for name, array in own.items():
            if rule := getattr(layer, name + "_regularizer"):
                penalty += rule.l1 * np.sum(np.abs(array)) + rule.l2 * np.sum(array**2)
        x = apply_layer(layer, x, list(own.values()), depth)
    return x, penalty


def loss_and_gradients(layers, weights, x, y, loss="mse", warm_up=0, depth=None):
    def total(weights):
        outputs, penalty = forward(layers, weights, x, depth)
        return LOSSES[loss](outputs[:, warm_up:], y[:, warm_up:]) + penalty

    return value_and_grad(total)([np.array(w, dtype=float) for w in weights])


def optimise(optimizer, weights, gradient_of, steps):
    o, kind = optimizer, type(optimizer).__name__
    weights = [np.array(w, dtype=float) for w in weights]
    means, squares = [0] * len(weights), [0] * len(weights)
    for t in range(1, steps + 1):
        gradients = gradient_of(weights)
        whole_norm = np.sqrt(sum(np.sum(g**2) for g in gradients))
        for i, g in enumerate(gradients):
            if o.clipvalue:
                g = np.clip(g, -o.clipvalue, o.clipvalue)
            if o.clipnorm:
                g = g * o.clipnorm / max(np.linalg.norm(g), o.clipnorm)
            if o.global_clipnorm:
                g = g * o.global_clipnorm / max(whole_norm, o.global_clipnorm)
            weights[i] = weights[i] * (1 - o.learning_rate * o.weight_decay)
            if kind == "SGD":
                means[i] = o.momentum * means[i] - o.learning_rate * g
                weights[i] += (
                    o.momentum * means[i] - o.learning_rate * g if o.nesterov else means[i]
                )
            elif kind == "RMSprop":
                squares[i] = o.rho * squares[i] + (1 - o.rho) * g**2
                push = o.learning_rate * g / np.sqrt(squares[i] + o.epsilon)
                means[i] = o.momentum * means[i] + push
                weights[i] -= means[i]
            else:
                means[i] = o.beta_1 * means[i] + (1 - o.beta_1) * g
                squares[i] = o.beta_2 * squares[i] + (1 - o.beta_2) * g**2
                rate = o.learning_rate * np.sqrt(1 - o.beta_2**t) / (1 - o.beta_1**t)
                weights[i] -= rate * means[i] / (np.sqrt(squares[i]) + o.epsilon)
    return weights
