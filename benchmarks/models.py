"""The models that are measured, on generated data."""

import keras
import numpy as np
from keras import layers

from demo import keras_cnn, transformer


def _compiled(model, optimizer="adam"):
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def _application(build):
    return _compiled(
        build(weights=None, input_shape=(64, 64, 3), classes=10, classifier_activation=None)
    )


def _mlp():
    hidden = [layers.Dense(256, activation="relu") for _ in range(2)]
    return _compiled(keras.Sequential([keras.Input((784,)), *hidden, layers.Dense(10)]))


def _mixed():
    keras.mixed_precision.set_global_policy("mixed_float16")
    return keras_cnn.build()


# Each model's builder and batch size.
MODELS = {
    "mlp": (_mlp, 128),
    "lstm": (
        lambda: _compiled(
            keras.Sequential([keras.Input((100, 16)), layers.LSTM(64), layers.Dense(10)])
        ),
        32,
    ),
    "transformer": (lambda: _compiled(transformer.build()), transformer.BATCH),
    "resnet50": (lambda: _application(keras.applications.ResNet50), 8),
    "mobilenet": (lambda: _application(keras.applications.MobileNetV2), 8),
    "cnn": (keras_cnn.build, 32),
    "mixed": (_mixed, 8),
}


def build(name):
    """A compiled model and one batch."""
    builder, size = MODELS[name]
    model, random = builder(), np.random.default_rng(0)
    x = (random.random((size, *model.input_shape[1:])) * 4).astype(model.inputs[0].dtype)
    return model, (x, random.integers(4, size=(size, *model.output_shape[1:-1])))
