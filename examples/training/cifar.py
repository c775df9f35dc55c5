"""Train an encoder for each quarter of a CIFAR-10 image, and run the four on a fleet.

This is Table I of FedOCS, and a pattern for training your own encoders. It needs the extras `train`
and `networks`. See docs/papers.md for its results.
"""

import contextlib
from pathlib import Path
from typing import Annotated

import keras
import numpy as np
import tensorflow as tf
import typer
from keras import layers
from numpy.typing import NDArray

from dotswarm import Network, connect, load_network

Array = NDArray[np.number]
Data = tuple[Array, Array]  # Images from -1 to 1, and their labels.

BOARDS, PATCH, EMBEDDING, CLASSES = 4, 16, 256, 10
BLOCKS = [(1, 32, 2), (3, 32, 1), (3, 64, 2)]  # Each one's expansion, channels and stride.
FUSIONS = {"max": layers.Maximum, "concatenation": layers.Concatenate, "mean": layers.Average}


def read(folder: Path) -> Data:
    """Read the images in a folder's subfolders, one for each class, in a fixed random order."""
    batches = keras.utils.image_dataset_from_directory(
        folder, image_size=(2 * PATCH, 2 * PATCH), batch_size=1000, shuffle=False, verbose=False
    )
    images, labels = map(np.concatenate, zip(*batches.as_numpy_iterator(), strict=True))
    order = np.random.default_rng(0).permutation(len(labels))
    return (images[order] - 128) / 128, labels[order]


def cut(images: Array) -> tuple[Array, ...]:
    """Return each board's view of the images."""
    return tuple(images[:, y : y + PATCH, x : x + PATCH] for y in (0, PATCH) for x in (0, PATCH))


def normalized(layer: keras.Layer, x: keras.KerasTensor, relu: bool = True) -> keras.KerasTensor:
    """Apply a layer, batch normalization and ReLU6. The converter folds the three into one."""
    x = layers.BatchNormalization(momentum=0.9)(layer(x))
    return layers.ReLU(6.0)(x) if relu else x


def make_encoder(name: str) -> keras.Model:
    """Build a narrow, shallow MobileNetV2, whose embedding is never negative."""
    patch = keras.Input((PATCH, PATCH, 3))
    x = normalized(layers.Conv2D(48, 3, 2, "same", use_bias=False), patch)
    for expansion, channels, stride in BLOCKS:
        y = x
        if expansion > 1:
            y = normalized(layers.Conv2D(expansion * x.shape[-1], 1, use_bias=False), y)
        y = normalized(layers.DepthwiseConv2D(3, stride, "same", use_bias=False), y)
        y = normalized(layers.Conv2D(channels, 1, use_bias=False), y, relu=False)
        x = x + y if x.shape == y.shape else y
    x = normalized(layers.Conv2D(EMBEDDING, 1, use_bias=False), x)
    return keras.Model(patch, layers.GlobalAveragePooling2D()(x), name=name)


def make_head(features: int, name: str) -> keras.Model:
    """Build the classifier that turns an embedding into logits."""
    x = embedding = keras.Input((features,))
    for _ in range(2):
        x = normalized(layers.Dense(256, use_bias=False), x)
    return keras.Model(embedding, layers.Dense(CLASSES)(x), name=name)


def make_model(method: str) -> keras.Model:
    """Join the encoders under one head, or give each its own if the method is "separate".

    The model returns logits as images × heads × classes.
    """
    patches = tuple(keras.Input((PATCH, PATCH, 3)) for _ in range(BOARDS))
    embeddings = [make_encoder(f"encoder{n}")(patch) for n, patch in enumerate(patches)]
    if method != "separate":
        embeddings = [FUSIONS[method]()(embeddings)]
    logits = [make_head(e.shape[-1], f"head{n}")(e) for n, e in enumerate(embeddings)]
    return keras.Model(patches, keras.ops.stack(logits, axis=1))


def loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return the sum of the heads' cross-entropies, so that separate boards learn separately."""
    labels = keras.ops.repeat(labels[:, None], logits.shape[1], axis=1)
    each = keras.ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return keras.ops.sum(each, axis=1)


def train(method: str, training: Data, validation: Data, epochs: int, folder: Path) -> keras.Model:
    """Train one method's model, from where an earlier run in this folder stopped."""
    keras.utils.set_random_seed(0)
    model, weights = make_model(method), folder / f"{method}-{epochs}.weights.h5"
    if weights.exists():
        model.load_weights(weights)
        return model
    print(f"Training: {method}")
    batches = tf.data.Dataset.from_tensor_slices(training).shuffle(len(training[1]))
    batches = batches.batch(128, drop_remainder=True)
    batches = batches.map(lambda x, y: (cut(tf.image.random_flip_left_right(x)), y))
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, (epochs - 0.5) * len(batches), warmup_target=0.01, warmup_steps=len(batches) / 2
    )
    # On a CPU, XLA makes depthwise convolutions train several times slower.
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), loss, jit_compile=False)
    model.fit(
        batches,
        epochs=epochs,
        validation_data=(cut(validation[0]), validation[1]),
        validation_batch_size=500,
        callbacks=[keras.callbacks.BackupAndRestore(folder / f"{method}-{epochs}.checkpoint")],
        shuffle=False,
        verbose=2,
    )
    model.save_weights(weights)
    return model


def convert(steps: list[keras.Layer], samples: Array, path: Path) -> Network:
    """Save a chain of layers as an int8 .tflite file, with ranges from the samples, and load it."""
    model = keras.Sequential([keras.Input(samples.shape[1:], batch_size=1), *steps])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    with contextlib.redirect_stdout(None):  # It lists every tensor.
        path.write_bytes(converter.convert())
    return load_network(path)


def export(model: keras.Model, images: Array, folder: Path) -> tuple[list[Network], Network]:
    """Convert a max-pooling model's encoders and head to int8, with ranges from the images."""
    encoders, views = [model.get_layer(f"encoder{n}") for n in range(BOARDS)], cut(images)
    pooled = np.max([encoder(view) for encoder, view in zip(encoders, views, strict=True)], axis=0)
    head = convert([model.get_layer("head0")], pooled, folder / "head.tflite")
    # Boards compare raw int8 values, so the embeddings need one scale. The converter would give
    # each its own; this layer gives them all the range that it found for the head's input.
    top = float(pooled.max())
    one_scale = layers.Lambda(lambda x: tf.quantization.fake_quant_with_min_max_args(x, 0, top))
    return [
        convert([encoder, one_scale], view, folder / f"{encoder.name}.tflite")
        for encoder, view in zip(encoders, views, strict=True)
    ], head


def classify(models: dict[str, keras.Model], images: Array, validation: Data) -> dict[str, Array]:
    """Return each method's classes for the images. The validation data choose the best board."""

    def probabilities(method: str, images: Array) -> Array:
        logits = models[method].predict(cut(images), batch_size=500, verbose=0)
        return np.asarray(keras.ops.softmax(logits))

    is_right = probabilities("separate", validation[0]).argmax(axis=2) == validation[1][:, None]
    alone = probabilities("separate", images)
    found = {
        "Best board": alone[:, is_right.mean(axis=0).argmax()],
        "Mean prediction": alone.mean(axis=1),
        "Mean embedding": probabilities("mean", images)[:, 0],
        "Concatenated embeddings": probabilities("concatenation", images)[:, 0],
        "FedOCS": probabilities("max", images)[:, 0],
    }
    return {name: one.argmax(axis=1) for name, one in found.items()}


def run_on_fleet(url: str, encoders: list[Network], head: Network, images: Array) -> Array:
    """Return the boards' classes for the images, and print the air that their pooling took."""
    views = [net.quantize(view) for net, view in zip(encoders, cut(images), strict=True)]
    with connect(url) as fleet:
        with fleet.deploy(encoders, head=head) as on_boards:
            pooled = on_boards.compute(views)
        with fleet.deploy(encoders, head=head, mode="gather") as on_boards:
            gathered = on_boards.compute([view[:100] for view in views])
        raw = fleet.pool([view[0] for view in views], mode="gather")
    embeddings = [net.predict(view) for net, view in zip(encoders, views, strict=True)]
    assert (pooled.pooled == np.max(embeddings, axis=0)).all(), "the boards give the host's bits"
    for name, result in ("Pooling", pooled), ("Sending every embedding", gathered):
        print(f"{name} takes {result.air_bytes / len(result.y):,.0f} air bytes an image.")
    print(f"Sending the raw patches takes {raw.air_bytes:,}.")
    return pooled.y.argmax(axis=1)


def percent(values: Array) -> str:
    """Return a mean over images and its standard error, in percent."""
    return f"{100 * values.mean():6.2f} ± {100 * values.std() / len(values) ** 0.5:.2f}"


def main(
    images: Annotated[Path, typer.Argument(help="Holds train/CLASS/ and test/CLASS/.")],
    output: Annotated[Path, typer.Argument(help="For checkpoints, weights and .tflite files.")],
    epochs: Annotated[int, typer.Option(min=1)] = 12,
    fleet: str = "emulator://?boards=4&link=espnow&ram=65536",
    tests: Annotated[int | None, typer.Option(min=1, help="Use only so many test images.")] = None,
) -> None:
    """Compare five ways to classify an image of which each of four boards sees a quarter."""
    (x, y), (test, labels) = read(images / "train"), read(images / "test")
    held = len(y) // 10
    training, validation = (x[held:], y[held:]), (x[:held], y[:held])
    test, labels = test[:tests], labels[:tests]

    output.mkdir(parents=True, exist_ok=True)
    models = {m: train(m, training, validation, epochs, output) for m in [*FUSIONS, "separate"]}
    classes = classify(models, test, validation)
    encoders, head = export(models["max"], training[0][:500], output)
    classes["FedOCS, int8 on the fleet"] = run_on_fleet(fleet, encoders, head, test)

    is_right = {name: (found == labels).astype(float) for name, found in classes.items()}
    print(f"{f'{len(labels):,} images':25}  {'% right':>13}  {'less FedOCS':>13}")
    for name, right in is_right.items():
        print(f"{name:25}  {percent(right)}  {percent(right - is_right['FedOCS'])}")


if __name__ == "__main__":
    typer.run(main)
