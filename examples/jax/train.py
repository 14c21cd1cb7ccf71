"""Trains a small transformer for a few steps. Plain JAX: nothing here knows of a cache.

python examples/jax/train.py --layers 4                       # compiles
ISOCACHE_URL=unix: python examples/jax/train.py --layers 4    # compiles once for all workers
"""

import argparse
import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

VOCABULARY = 256
HEADS = 4


def make_parameters(layers: int, width: int) -> dict:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return (random.standard_normal((rows, columns)) / np.sqrt(rows)).astype(np.float32)

    def layer() -> dict:
        return {
            "qkv": matrix(width, 3 * width),
            "out": matrix(width, width),
            "up": matrix(width, 4 * width),
            "down": matrix(4 * width, width),
        }

    return {"embedding": matrix(VOCABULARY, width), "layers": [layer() for _ in range(layers)]}


def normalize(x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


def attend(layer: dict, x: jax.Array) -> jax.Array:
    batch, length, width = x.shape
    q, k, v = jnp.split((x @ layer["qkv"]).reshape(batch, length, 3 * HEADS, -1), 3, axis=2)
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width / HEADS) ** 0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e9))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ layer["out"]


def next_token_loss(parameters: dict, tokens: jax.Array) -> jax.Array:
    x = parameters["embedding"][tokens[:, :-1]]
    for layer in parameters["layers"]:
        x += attend(layer, normalize(x))
        x += jax.nn.gelu(normalize(x) @ layer["up"]) @ layer["down"]
    log_probabilities = jax.nn.log_softmax(normalize(x) @ parameters["embedding"].T)
    return -jnp.take_along_axis(log_probabilities, tokens[:, 1:, None], axis=-1).mean()


@functools.partial(jax.jit, donate_argnums=0)
def train_step(parameters: dict, tokens: jax.Array) -> tuple[dict, jax.Array]:
    loss, gradients = jax.value_and_grad(next_token_loss)(parameters, tokens)
    return jax.tree.map(lambda p, g: p - 0.1 * g, parameters, gradients), loss


def make_tokens(batch: int, length: int) -> np.ndarray:
    return np.random.default_rng(1).integers(VOCABULARY, size=(batch, length + 1), dtype=np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--width", type=int, default=64, help=f"a multiple of {HEADS}")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=32)
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()

    parameters = jax.device_put(make_parameters(options.layers, options.width))
    tokens = make_tokens(options.batch, options.length)
    lowered = train_step.lower(parameters, tokens)
    started = time.monotonic()
    step = lowered.compile()
    print(f"ready in {time.monotonic() - started:.2f} s")
    for index in range(options.steps):
        parameters, loss = step(parameters, tokens)
        print(f"step {index} loss {float(loss)!r}")


if __name__ == "__main__":
    main()
