"""Plain torch.compile. Only its environment knows of isocache:

isocached --listen redis://127.0.0.1:6380 &
export TORCHINDUCTOR_REDIS_URL=redis://127.0.0.1:6380
export TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE=1
TORCHINDUCTOR_CACHE_DIR=$(mktemp -d) python compile.py    # twice
"""

import torch
from torch._dynamo.utils import counters


def gated(x: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(x) + 1


if __name__ == "__main__":
    x = torch.linspace(-3, 3, 64)
    torch.testing.assert_close(torch.compile(gated)(x), gated(x))
    print("hit" if counters["inductor"]["fxgraph_cache_hit"] else "miss")
