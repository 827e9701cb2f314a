"""Starting weights, drawn as Keras draws them."""

from collections.abc import Callable
from math import prod, sqrt

import numpy as np

from pynn._util.checks import one_of
from pynn._util.types import Array, Shape

type Initializer = Callable[[np.random.Generator, Shape], Array]
TRUNCATED_DEVIATION = 0.87962566103423978  # of a standard normal that is cut at two


def _orthogonal(rng: np.random.Generator, shape: Shape) -> Array:
    """By Gram-Schmidt: LAPACK's last bits would follow its thread count."""
    height, width = prod(shape[:-1]), shape[-1]
    rows = rng.standard_normal(sorted((height, width)))
    for done, row in enumerate(rows):
        row -= np.einsum("i,ij->j", np.einsum("ij,j->i", rows[:done], row), rows[:done])
        row /= sqrt(np.square(row).sum())
    return (rows if height <= width else rows.T).reshape(shape)


def _variance_scaling(gain: float, averages_fans: bool, normal: bool) -> Initializer:
    def draw(rng: np.random.Generator, shape: Shape) -> Array:
        fan_in = prod(shape[:-1]) if len(shape) > 1 else shape[0]
        fan = (fan_in + prod(shape[:-2]) * shape[-1]) / 2 if averages_fans else fan_in
        if not normal:
            limit = sqrt(3 * gain / fan)
            return rng.uniform(-limit, limit, shape)
        values = rng.standard_normal(shape)
        while (outside := np.abs(values) > 2).any():
            values[outside] = rng.standard_normal(outside.sum())
        return values * (sqrt(gain / fan) / TRUNCATED_DEVIATION)

    return draw


INITIALIZERS: dict[str, Initializer] = {
    "zeros": lambda _, shape: np.zeros(shape),
    "ones": lambda _, shape: np.ones(shape),
    "random_normal": lambda rng, shape: rng.normal(0, 0.05, shape),
    "random_uniform": lambda rng, shape: rng.uniform(-0.05, 0.05, shape),
    "orthogonal": _orthogonal,
    **{
        f"{family}_{form}": _variance_scaling(gain, family == "glorot", form == "normal")
        for family, gain in (("glorot", 1), ("he", 2), ("lecun", 1))
        for form in ("uniform", "normal")
    },
}
_ALIASES = {"normal": "random_normal", "uniform": "random_uniform"}


def as_initializer(name: str) -> str:
    return one_of("initializer", _ALIASES.get(str(name), name), INITIALIZERS)
