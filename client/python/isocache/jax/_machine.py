"""The software and the processor that an executable is built by and for."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from typing import Any

import jaxlib.version
from jax._src import lib

from . import _flags

# PJRT plug-ins, and the libraries that they compile with.
_PACKAGES = re.compile(
    r"(?P<name>jax_(?:cuda|rocm|metal|oneapi)\w*|libtpu\w*|\w*pjrt\w*|\w*neuronx\w*"
    r"|nvidia_(?:cublas|cuda_nvcc|cuda_nvrtc|cudnn|nvjitlink|nvvm)\w*)-(?P<version>.+)\.dist-info",
    re.IGNORECASE,
)
_CUDA_LIBRARIES = ("cuda_runtime", "cudnn", "cublas")
# Variables that an accelerator's compiler reads besides its flags.
_VARIABLES = re.compile(
    r"NVIDIA_TF32_OVERRIDE|TF_(CUDNN_\w+|DETERMINISTIC_OPS|XLA_FLAGS)|NEURON_CC_FLAGS"
    r"|XLA_(PYTHON_)?CLIENT_MEM_FRACTION"
)
_CPU_IDENTITY = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part", "cpu")
_VECTOR_FEATURES = ("amx", "asimd", "avx", "bf16", "f16c", "fma", "i8mm", "sme", "sse", "sve")
# Linux lists these among the features, but they follow the kernel, the microcode or the
# hypervisor, and no compiler emits code for them.
_NOT_INSTRUCTIONS = re.compile(
    r"hypervisor|pti|\w*(ibrs|ibpb|stibp|ssbd|tsc)\w*|md_clear|flush_l1d|arch_\w+|invpcid_single"
    r"|cpuid_fault|hwp\w*|aperfmperf|x2apic|vmx|svm\w*|ept\w*|vpid|vnmi|tpr_shadow|flexpriority|ht"
    r"|smap|smep|umip"
)


def software(backend: Any) -> dict[str, str]:
    version = jaxlib.version.__version__
    fields = {
        "jaxlib": version,
        "platform": backend.platform,
        "platform.version": backend.platform_version,
        "platform.runtime": backend.runtime_type,
        "host": f"{sys.platform} {os.uname().machine}",
    }
    if not re.fullmatch(r"[\d.]+", version):  # Two builds from source may share a version.
        fields["jaxlib.commit"] = str(getattr(jaxlib.version, "_git_hash", ""))
    return fields if backend.platform == "cpu" else fields | _accelerator_software()


@functools.cache
def _accelerator_software() -> dict[str, str]:
    fields = {f"env.{k}": v for k, v in _flags.environment().items() if _VARIABLES.fullmatch(k)}
    # By folder name: importlib.metadata would open a file for each installed package.
    for folder in reversed(sys.path):
        with contextlib.suppress(OSError):
            for match in filter(None, map(_PACKAGES.fullmatch, sorted(os.listdir(folder or ".")))):
                fields[f"plugin.{match['name'].lower().replace('_', '-')}"] = match["version"]
    for library in _CUDA_LIBRARIES:  # They may come from the system and not from a package.
        with contextlib.suppress(AttributeError, RuntimeError):
            fields[library] = str(getattr(lib.cuda_versions, f"{library}_get_version")())
    return fields


@functools.cache
def cpu() -> dict[str, str]:
    """Where there is no /proc, the topology's digest alone holds the features."""
    facts = {}
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        for line in file:
            if not line.strip():
                break
            name, _, value = line.partition(":")
            facts[name.strip()] = value.strip()
    listed = (facts.get("flags") or facts.get("Features", "")).split()
    features = sorted(name for name in listed if not _NOT_INSTRUCTIONS.fullmatch(name))
    return {
        "cpu": " ".join(facts[name] for name in _CPU_IDENTITY if name in facts),
        "cpu.vector": " ".join(name for name in features if name.startswith(_VECTOR_FEATURES)),
        "cpu.features": " ".join(n for n in features if not n.startswith(_VECTOR_FEATURES)),
    }
