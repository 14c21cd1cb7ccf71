"""Compiles a kernel for a GPU that need not be there, and prints the digest of its binary."""

import hashlib
import os

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def double(values):
    offsets = tl.arange(0, 128)
    tl.store(values + offsets, 2 * tl.load(values + offsets))


if os.environ["TRITON_REMOTE_CACHE_BACKEND"].startswith("triton."):
    # Triton's own back end looks for its settings in the wrong place.
    triton.knobs.cache.redis = triton.knobs.redis
hits = []
triton.knobs.compilation.listener = lambda *, cache_hit, **_: hits.append(cache_hit)
source = ASTSource(double, {"values": "*fp32"})
kernel = triton.compile(source, target=GPUTarget("cuda", 80, 32))
print("hit" if hits == [True] else "miss", hashlib.sha256(kernel.asm["cubin"]).hexdigest())
