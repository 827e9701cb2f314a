"""Keras's habits in a fit: callbacks, metrics, weights and splits."""

import numpy as np
import pytest
from networks import assert_close, assert_same_bits, build, data_for
from pynn.callbacks import LambdaCallback

import pynn
from pynn import Dense

QUIET = {"verbose": 0}


def small(device="cpu"):
    model = build([Dense(4, "tanh"), Dense(2)], (3,), device=device)
    return model, *data_for(model, 20)


def test_hooks_come_in_order_and_may_add_to_the_history():
    (model, x, y), (plain, _, _), events = small(), small(), []

    class Spy(pynn.Callback):
        def on_train_begin(self, logs=None):
            events.append((self.params["epochs"], self.params["steps"]))

        def on_epoch_begin(self, epoch, logs=None):
            events.append(f"epoch {epoch}")

        def on_batch_end(self, batch, logs=None):
            events.append(batch)

        def on_epoch_end(self, epoch, logs=None):
            logs["mine"] = self.model.evaluate(x[15:], y[15:])

        def on_train_end(self, logs=None):
            events.append(sorted(logs))

    history = model.fit(x, y, 8, 3, 0, [Spy()], 0.25, initial_epoch=1)
    assert events == [(3, 2), "epoch 1", 0, 1, "epoch 2", 0, 1, ["loss", "mine", "val_loss"]]
    assert history.history["mine"] == history.history["val_loss"]
    assert history.epoch == [1, 2]
    plain.fit(x[:15], y[:15], 8, 2, 0)
    assert_same_bits(model.get_weights(), plain.get_weights())


def test_a_batch_hook_can_stop_inside_an_epoch():
    model, x, y = small()
    stop = LambdaCallback(on_batch_end=lambda n, _: setattr(model, "stop_training", n == 1))
    settings = {"optimizer": pynn.SGD(0.0), "shuffle": False, "metrics": ["mse"], **QUIET}
    history = model.fit(x, y, 4, 9, callbacks=[stop], **settings)
    expected = [pytest.approx(model.evaluate(x[:8], y[:8]))]
    assert (model.updates, history["loss"], history["mse"]) == (2, expected, expected)


def test_a_schedule_sets_the_rate_and_the_decay_but_leaves_the_given_optimiser():
    (model, x, y), (by_hand, _, _), optimizer = small(), small(), pynn.AdamW(0.1, 0.5)

    def halved(epoch, rate: OnlyForTypeCheckers):  # noqa: F821
        return rate / 2

    halve = pynn.LearningRateScheduler(halved)
    history = model.fit(x, y, epochs=2, optimizer=optimizer, callbacks=[halve], **QUIET)
    assert (history["learning_rate"], optimizer.learning_rate) == ([0.05, 0.025], 0.1)
    by_hand.compile(pynn.AdamW(0.05, 0.5))
    by_hand.fit(x, y, **QUIET)
    by_hand.optimizer.learning_rate /= 2
    by_hand.fit(x, y, **QUIET)
    assert_same_bits(model.get_weights(), by_hand.get_weights())


def test_a_checkpoint_resumes_as_an_unbroken_run_and_keeps_the_best(tmp_path):
    model, x, y = small()
    callbacks = [
        pynn.ModelCheckpoint(tmp_path / "runs" / "{epoch}.keras"),
        pynn.ModelCheckpoint(tmp_path / "best.h5", save_best_only=True, save_weights_only=True),
    ]
    settings = {"batch_size": 4, "epochs": 6, "validation_split": 0.5, **QUIET}
    history = model.fit(x, y, optimizer=pynn.Adam(0.1), callbacks=callbacks, **settings)
    resumed = pynn.models.load_model(tmp_path / "runs" / "2.keras")
    resumed.fit(x, y, initial_epoch=2, **settings)
    assert_same_bits(resumed.get_weights(), model.get_weights())
    model.load_weights(tmp_path / "best.h5")
    assert model.evaluate(x[10:], y[10:]) == min(history["val_loss"]) < history["val_loss"][-1]


def test_accuracy_should_rise_whatever_its_name():
    model = build([Dense(1, "sigmoid")], (3,))
    x, _ = data_for(model, 200)
    model.compile(pynn.SGD(0.3), "binary_crossentropy", metrics=[pynn.metrics.Accuracy("hits")])
    stopping = pynn.EarlyStopping("hits", patience=1)
    history = model.fit(x, x[:, 0] > 0, epochs=50, callbacks=[stopping], **QUIET)
    assert stopping.best == max(history["hits"]) > 0.9


def test_metrics_see_the_models_outputs_and_are_saved(tmp_path, capsys):
    model = build([Dense(3, "softmax")], (4,))
    x, y = data_for(model, 30)

    def largest(y_true, y_pred):
        return y_pred.max()

    model.compile(
        "adam", "categorical_crossentropy", metrics=["mae", "rmse", "mape", "acc", largest]
    )
    model.fit(x, y, verbose=2)
    assert capsys.readouterr().out.startswith("Epoch 1/1 - loss: ")
    outputs = model.predict(x)
    errors = np.abs(outputs - y)
    expected = [-(y * np.log(outputs)).sum(1).mean(), errors.mean(), np.sqrt((errors**2).mean())]
    expected += [
        100 * (errors / y).mean(),
        np.mean(outputs.argmax(1) == y.argmax(1)),
        outputs.max(),
    ]
    assert model.evaluate(x, y) == pytest.approx(expected)
    model.save(tmp_path / "model")
    scores = pynn.load(tmp_path / "model").evaluate(x, y, return_dict=True)
    assert list(scores) == ["loss", "mae", "rmse", "mape", "acc"]


def test_a_weight_of_two_counts_a_sample_twice(device):
    (model, x, y), (twin, _, _) = small(device), small(device)
    weights = np.tile([2, 0], 10)
    model.fit(x, y, sample_weight=weights, optimizer="sgd", **QUIET)
    twin.fit(x.repeat(weights, 0), y.repeat(weights, 0), optimizer="sgd", **QUIET)
    assert_close(model.get_weights(), twin.get_weights(), 1e-12)


def test_sequences_take_a_weight_for_each_sample_or_step():
    model = build([Dense(2)], (5, 3))
    (x, y), weights = data_for(model, 4), np.arange(20.0).reshape(4, 5)
    errors = np.square(model.predict(x) - y).mean(-1)
    for given, spread in ((weights, weights), (weights[:, 1], weights[:, 1:2])):
        assert model.evaluate(x, y, sample_weight=given) == pytest.approx(np.mean(errors * spread))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"callbacks": [pynn.EarlyStopping()]}, "watches 'val_loss', but this fit gives only loss"),
        ({"callbacks": [print]}, "derive from pynn.Callback"),
        ({"validation_split": 0.99}, "leaves one side"),
        ({"sample_weight": np.ones(19)}, r"sample_weight must have shape \(20,\)"),
        ({"sample_weight": -np.ones(20)}, "must not be negative"),
        ({"sample_weight": np.full(20, np.nan)}, r"sample_weight\[0.* is NaN"),
        ({"class_weight": [1, 2]}, "map classes to weights"),
        ({"verbose": 3}, "verbose must be"),
        ({"metrics": ["mae", "mae"]}, "a name of its own"),
    ],
)
def test_refusals_name_their_cause(settings, cause):
    model, x, y = small()
    with pytest.raises(pynn.InputError, match=cause):
        model.fit(x, y, **QUIET | settings)
