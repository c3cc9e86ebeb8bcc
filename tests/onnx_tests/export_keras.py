"""Writes the Keras fixture, and Keras's own result for it. Needs `pip install tensorflow-cpu tf2onnx`."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

FIXTURES = Path(__file__).parent.parent / "fixtures" / "onnx"


def network():
    image = keras.Input((17, 17, 3), name="image")
    x = layers.Conv2D(8, 3, strides=2, padding="same")(image)
    x = layers.ReLU(6)(layers.BatchNormalization(moving_mean_initializer="random_normal")(x))
    x = x + layers.SeparableConv2D(8, 3, padding="same", activation="swish")(x)
    x = layers.MaxPooling2D(2, padding="same")(x)
    x = layers.Conv2DTranspose(4, 3, strides=2, padding="same", activation="elu")(x)
    x = layers.AveragePooling2D(3, 2, padding="same")(x)
    x = layers.Reshape((5, 20))(x)
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.GRU(8)(x)
    return keras.Model(image, layers.Dense(5, activation="softmax")(x))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    model = network()
    images = np.random.default_rng(0).normal(size=(3, 17, 17, 3)).astype(np.float32)
    np.savez_compressed(FIXTURES / "keras.npz", images=images, expected=model(images).numpy())
    model.export(FIXTURES / "keras.onnx", format="onnx")
