"""What edits.py edits: an Equinox transformer trained by Optax. Prints its results' digest."""

import hashlib

import equinox as eqx
import jax
import numpy as np
import optax

WIDTH = 64
BATCH = 8
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))


class Block(eqx.Module):
    norm: eqx.nn.LayerNorm
    attention: eqx.nn.MultiheadAttention
    mlp: eqx.nn.MLP

    def __call__(self, x: jax.Array) -> jax.Array:
        h = jax.vmap(self.norm)(x)
        attended = self.attention(h, h, h)
        mixed = jax.vmap(self.mlp)(h)
        return x + attended + mixed


class Model(eqx.Module):
    embedding: eqx.nn.Embedding
    blocks: list[Block]
    head: eqx.nn.Linear


def make_model(key: jax.Array) -> Model:
    keys = iter(jax.random.split(key, 10))
    blocks = [
        Block(
            eqx.nn.LayerNorm(WIDTH),
            eqx.nn.MultiheadAttention(4, WIDTH, key=next(keys)),
            eqx.nn.MLP(WIDTH, WIDTH, 4 * WIDTH, 1, jax.nn.gelu, key=next(keys)),
        )
        for _ in range(4)
    ]
    embedding = eqx.nn.Embedding(100, WIDTH, key=next(keys))
    return Model(embedding, blocks, eqx.nn.Linear(WIDTH, 100, key=next(keys)))


PARAMETERS, STRUCTURE = eqx.partition(make_model(jax.random.key(0)), eqx.is_array)


@jax.jit
def sequence_loss(parameters: Model, tokens: jax.Array) -> jax.Array:
    model = eqx.combine(parameters, STRUCTURE)
    x = jax.vmap(model.embedding)(tokens[:-1])
    for block in model.blocks:
        x = block(x)
    logits = jax.vmap(model.head)(x)
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[1:]).mean()


@jax.jit
def train_step(parameters: Model, state: optax.OptState, batch: jax.Array) -> tuple:
    def mean_loss(parameters: Model) -> jax.Array:
        return jax.vmap(sequence_loss, (None, 0))(parameters, batch).mean()

    loss, gradients = jax.value_and_grad(mean_loss)(parameters)
    updates, state = OPTIMIZER.update(gradients, state, parameters)
    return optax.apply_updates(parameters, updates), state, {"loss": loss}


def main() -> None:
    batch = np.random.default_rng(0).integers(100, size=(BATCH, 33), dtype=np.int32)
    results = PARAMETERS, OPTIMIZER.init(PARAMETERS)
    for _ in range(3):
        results = train_step(*results[:2], batch)
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(results):
        digest.update(np.asarray(leaf).tobytes())
    print(digest.hexdigest())


if __name__ == "__main__":
    main()
