"""Caches TorchRec's sharding planner: the tables are the program, and the topology the target.

With `isocached` running, run it twice. It plans for GPUs but needs none.
"""

import argparse
import dataclasses
import enum
import pickle
from importlib.metadata import version
from typing import Any

import torch
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, Topology
from torchrec.distributed.planner.types import BasicCommsBandwidths
from torchrec.distributed.types import ShardingPlan

import isocache


def fields_of(value: Any, name: str) -> dict[str, str]:
    """Every attribute, so that one which a later TorchRec adds is in the key. Raises if unsure."""
    if value is None or isinstance(value, (int, float, str, enum.Enum)):
        return {name: repr(value)}
    if isinstance(value, (list, tuple)):
        parts = dict(enumerate(value))
    elif isinstance(value, dict):
        parts = value
    elif dataclasses.is_dataclass(value) or type(value) in (Topology, BasicCommsBandwidths):
        parts = {key.lstrip("_"): part for key, part in vars(value).items()}
        parts.pop("custom_topology_data", None)  # The devices already hold it.
        parts.pop("init_fn", None)  # It fills a table, and has no say in its place.
    else:
        raise TypeError(f"{name} is a {type(value).__name__}, whose effect on a plan is unknown")
    return {
        k: v for key, part in parts.items() for k, v in fields_of(part, f"{name}.{key}").items()
    }


def plan(
    client: isocache.Client, tables: list[EmbeddingBagConfig], topology: Topology, batch_size: int
) -> isocache.Result[ShardingPlan]:
    # Sharders, constraints and dense layers change a plan too. They are fixed here; whatever
    # varies in your code belongs in the program.
    def search() -> ShardingPlan:
        model = EmbeddingBagCollection(tables, device=torch.device("meta"))
        planner = EmbeddingShardingPlanner(topology, batch_size)
        return planner.plan(model, [EmbeddingBagCollectionSharder()])

    program = {"tables": [fields_of(table, "table") for table in tables], "batch": batch_size}
    target = {
        "compiler": "torchrec-planner",
        "torchrec": version("torchrec"),
        "torch": str(torch.__version__),
        **fields_of(topology, "topology"),
    }
    # Pickle trusts the namespace's writers, as loading any executable does.
    return client.get_or_compute(
        program, target, search, dumps=pickle.dumps, loads=pickle.loads, name="sharding plan"
    )


def example_tables(count: int) -> list[EmbeddingBagConfig]:
    return [
        EmbeddingBagConfig(1_000_000 * (1 + i % 7), 64, name=f"table{i}", feature_names=[f"f{i}"])
        for i in range(count)
    ]


def example_topology(hbm_gib: int = 16) -> Topology:
    return Topology(4, "cuda", hbm_cap=hbm_gib << 30, local_world_size=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=8)
    parser.add_argument("--hbm-gib", type=int, default=16)
    options = parser.parse_args()
    tables, topology = example_tables(options.tables), example_topology(options.hbm_gib)
    result = plan(isocache.Client(), tables, topology, batch_size=512)
    print(result.outcome)
    for name, sharding in result.value.plan[""].items():
        print(name, sharding.sharding_type, sharding.compute_kernel, sharding.ranks)


if __name__ == "__main__":
    main()
