"""Ridge regression on the networks' own windows. It ends as a network of one Dense layer."""

from typing import NamedTuple

import numpy as np

from pynn._util.errors import InputError
from pynn.data.arrays import Floats, Rows
from pynn.data.labels import Traded
from pynn.data.recipe import Recipe
from pynn.data.splits import Split
from pynn.forecasting.networks import chunks, window_values
from pynn.forecasting.specs import RidgeSpec
from pynn.nn.layers import Dense, Flatten
from pynn.nn.model import Model
from pynn.nn.sequential import Sequential

# Solving is cubic in the inputs, so ridge takes only as many of a window's values as fit.
MOST_INPUTS = 2048
PENALTIES = np.geomspace(1e-6, 1e3, 19)
SHORT_WINDOWS = (1, 4, 12)


class Moments(NamedTuple):
    """Means over some rows: of the inputs x, the targets y, and their products."""

    x: Floats
    y: Floats
    xx: Floats
    xy: Floats

    def about(self, centre: Moments) -> tuple[Floats, Floats]:
        """The mean products of x - centre.x with itself, and with y - centre.y."""
        off_x, off_y = self.x - centre.x, self.y - centre.y
        xx = self.xx - np.outer(self.x, self.x) + np.outer(off_x, off_x)
        return xx, self.xy - np.outer(self.x, self.y) + np.outer(off_x, off_y)


class Solution(NamedTuple):
    """For a subset of the inputs, in the basis in which any penalty takes one division."""

    spectrum: Floats
    basis: Floats
    projected: Floats

    def weights(self, penalty: float) -> Floats:
        return np.asarray(self.basis @ (self.projected / (self.spectrum + penalty)))

    def errors(self, xx: Floats, xy: Floats) -> Floats:
        """(penalties, targets): mean squared errors under these moments, less a constant."""
        xx, xy = self.basis.T @ xx @ self.basis, self.basis.T @ xy
        every = (self.projected / (self.spectrum + penalty) for penalty in PENALTIES)
        return np.array([(weights * (xx @ weights - 2 * xy)).sum(axis=0) for weights in every])


def ridge_network(recipe: Recipe, device: str = "cpu") -> Model:
    activation = "tanh" if recipe.label.name == "position" else None
    stack = [Flatten(), Dense(len(recipe.output_names), activation)]
    return Sequential(stack, (recipe.window, len(recipe.feature_names)), seed=0, device=device)


def fit_ridge(spec: RidgeSpec, split: Split, device: str = "cpu") -> tuple[Model, RidgeSpec]:
    """The network, and the spec with what validation chose: each target's inputs and penalty."""
    recipe = split.recipe
    places, subsets = _inputs(recipe)
    train = _moments(split, split.train, places)
    covariance, cross = train.about(train)
    deviation = np.sqrt(np.diag(covariance).clip(0))
    deviation[deviation < 1e-6] = np.inf  # a constant input gets no weight

    solved = []
    for used in subsets:
        unit = 1 / deviation[used, None]
        spectrum, vectors = np.linalg.eigh(covariance[np.ix_(used, used)] * unit * unit.T)
        basis = np.zeros((len(places), len(used)))
        basis[used] = vectors * unit
        solved.append(Solution(spectrum.clip(0)[:, None], basis, basis.T @ cross))

    choice = spec.choice or _choose(
        split, solved, *_moments(split, split.validation, places).about(train)
    )
    weights = np.zeros_like(cross)
    for subset, penalty in set(choice):
        targets = [each == (subset, penalty) for each in choice]
        weights[:, targets] = solved[subset].weights(penalty)[:, targets]
    bias = train.y - train.x @ weights
    if recipe.label.name == "position":  # a usual forecast is a position of tanh(1)
        usual = np.sqrt(weights.T @ covariance @ weights + train.y**2).item() or 1.0
        weights, bias = weights / usual, bias / usual
    kernel = np.zeros((recipe.window * len(recipe.feature_names), len(bias)))
    kernel[places] = weights
    model = ridge_network(recipe, device)
    model.set_weights([kernel[:, recipe.output_targets], bias[recipe.output_targets]])
    return model, RidgeSpec(spec.name, choice)


def _choose(
    split: Split, solved: list[Solution], xx: Floats, xy: Floats
) -> tuple[tuple[int, float], ...]:
    """Each target's subset of the inputs and its penalty, from the validation rows' moments."""
    errors = np.array([solution.errors(xx, xy) for solution in solved])
    if split.recipe.relative:  # steps of one series are too alike to be chosen for one by one
        errors[:] = errors.sum(axis=2, keepdims=True)
    choice = []
    for target, table in enumerate(errors.transpose(2, 0, 1)):
        penalties, lowest = PENALTIES[table.argmin(axis=1)], table.min(axis=1)
        subset = int(lowest.argmin())
        if isinstance(split.recipe.label, Traded):
            # Returns are nearly all noise, of about unit variance, and a long window often wins by
            # luck. So take the shortest that is within one paired standard error of the best.
            pairs = zip(solved, penalties, strict=True)
            each = np.array([solution.weights(penalty)[:, target] for solution, penalty in pairs])
            apart = each - each[subset]
            error = 2 * np.sqrt(((apart @ xx) * apart).sum(axis=1).clip(0) / len(split.validation))
            subset = int(np.argmax(lowest - lowest[subset] <= error))
        choice.append((subset, float(penalties[subset])))
    return tuple(choice)


def _inputs(recipe: Recipe) -> tuple[Rows, list[Rows]]:
    """The places in a flattened window that ridge may use, and the subsets of them to try."""
    window, features = recipe.window, len(recipe.feature_names)
    if features > MOST_INPUTS:
        raise InputError(f"a table may have at most {MOST_INPUTS // 2} numeric columns")
    age, feature = np.divmod(np.arange(window * features), features)
    age = window - 1 - age
    usable = age < MOST_INPUTS // features
    own_past = (feature == 0) & (age < MOST_INPUTS)
    if recipe.relative and not usable.all():  # the target's whole window comes first
        usable = own_past | (age < max((MOST_INPUTS - window) // features, 2))
    places = np.flatnonzero(usable)
    masks = [age < length for length in SHORT_WINDOWS if length < window]
    masks += [own_past] * bool(recipe.relative and features > 1) + [usable]
    return places, [np.flatnonzero(mask[places]) for mask in masks]


def _moments(split: Split, rows: Rows, places: Rows) -> Moments:
    """Gathered a chunk at a time. A column of ones beside the inputs gives the plain means."""
    recipe, size, features = split.recipe, len(places), split.inputs.shape[1]
    length = recipe.window - places[0] // features
    chosen = places - (recipe.window - length) * features
    xx, xy = np.zeros((size + 1, size + 1)), np.zeros((size + 1, len(recipe.target_names)))
    for some in chunks(rows, 4 * length * features, least=size):
        values = window_values(recipe, split.inputs, some, length).reshape(len(some), -1)
        x = np.ones((len(some), size + 1))
        x[:, :size] = values if size == values.shape[1] else values[:, chosen]
        xx += x.T @ x
        xy += x.T @ split.targets(some)
    xx, xy = xx / len(rows), xy / len(rows)
    return Moments(xx[-1, :-1], xy[-1], xx[:-1, :-1], xy[:-1])
