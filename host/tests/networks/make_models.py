"""Writes the models in `models/`, and the manual's `examples/digits.tflite`, with Keras' converter.

It needs TensorFlow, which the checks do not install. The files were made with Keras 3.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
INT8 = tf.lite.OpsSet.TFLITE_BUILTINS_INT8
INT16 = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8


def convert(model, samples, ends=tf.int8, operators=INT8):
    """Quantize a model. Without samples, only its weights are quantized."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if samples is not None:
        converter.representative_dataset = lambda: ([one[None]] for one in samples)
        converter.target_spec.supported_ops = [operators]
        converter.inference_input_type = converter.inference_output_type = ends
    return converter.convert()


def save(name, shape, stack, batch_size=None, calibrate=True, **options):
    """Convert a stack of layers with random weights and biases."""
    model = keras.Sequential([keras.Input(shape, batch_size), *stack])
    for weights in model.weights:
        if weights.name in ("bias", "beta"):
            weights.assign(np.random.normal(0, 0.1, weights.shape))
    samples = np.random.rand(8, *shape).astype(np.float32) if calibrate else None
    (HERE / "models" / f"{name}.tflite").write_bytes(convert(model, samples, **options))


def image_layers():
    return [
        layers.ZeroPadding2D(((0, 1), (0, 1))),
        layers.Conv2D(4, 3, strides=2),
        layers.BatchNormalization(),
        layers.ReLU(6),
        layers.DepthwiseConv2D(3, padding="same"),
        layers.MaxPool2D(),
        layers.Flatten(),
        layers.Dense(32, activation="relu"),
        layers.Dense(3, activation="softmax"),
    ]


def sequence_layers():
    return [
        layers.Conv1D(8, 3, padding="causal", activation="relu"),
        layers.MaxPool1D(),
        layers.SeparableConv1D(6, 3, padding="same"),
        layers.AveragePooling1D(2),
        layers.GlobalAveragePooling1D(),
        layers.Dense(2, activation="sigmoid"),
    ]


def dilated_layers():
    return [layers.Conv1D(4, 3, dilation_rate=2), layers.Dense(5), layers.GlobalMaxPool1D()]


def save_digits():
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1), batch_size=1),
            layers.Conv2D(8, 3, padding="same", activation="relu"),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(images[:1500], labels[:1500], batch_size=50, epochs=12, verbose=0)
    (HERE.parents[2] / "examples" / "digits.tflite").write_bytes(convert(model, images[:200]))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    save("image_uint8", (12, 12, 3), image_layers(), ends=tf.uint8)
    save("image_float32", (12, 12, 3), image_layers(), ends=tf.float32)
    save("image_int16", (12, 12, 3), image_layers(), ends=tf.float32, operators=INT16)
    save("image_hybrid", (12, 12, 3), image_layers(), calibrate=False)
    save("sequence", (16, 3), sequence_layers())
    save("dilated", (16, 3), dilated_layers(), batch_size=1)
    save("dilated_open_batch", (16, 3), dilated_layers())
    save_digits()
