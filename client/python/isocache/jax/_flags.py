"""XLA's flags as target fields, one for each flag."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from . import _plugin
from ._files import Files

# These decide what XLA writes, logs or keeps for itself, and not the executable. The values are
# what the compile options are cleared to. The device count is in the topology, and the CUDA
# toolkit in the plug-in versions.
OUTPUT_ONLY: dict[str, object] = {
    "xla_detailed_logging": False,
    "xla_dump_compress_protos": False,
    "xla_dump_disable_metadata": False,
    "xla_dump_fusion_visualization": False,
    "xla_dump_hlo_as_dot": False,
    "xla_dump_hlo_as_html": False,
    "xla_dump_hlo_as_long_text": False,
    "xla_dump_hlo_as_proto": False,
    "xla_dump_hlo_as_text": False,
    "xla_dump_hlo_as_url": False,
    "xla_dump_hlo_module_re": "",
    "xla_dump_hlo_pass_re": "",
    "xla_dump_hlo_pipeline_re": "",
    "xla_dump_hlo_snapshots": False,
    "xla_dump_max_hlo_modules": 0,
    "xla_dump_module_metadata": False,
    "xla_dump_to": "",
    "xla_force_host_platform_device_count": 0,
    "xla_gpu_cuda_data_dir": "",
    "xla_gpu_dump_autotune_logs_to": "",
    "xla_gpu_dump_autotune_results_to": "",
    "xla_gpu_experimental_autotune_cache_mode": 0,
    "xla_gpu_kernel_cache_file": "",
    "xla_gpu_per_fusion_autotune_cache_dir": "",
}

# As XLA splits XLA_FLAGS: a value may be in single quotes, or in double quotes with escapes.
_FLAG = re.compile(
    r"""(?P<name>-[\w-]*=)(?:'(?P<single>[^']*)'?|"(?P<double>(?:\\.|[^"])*)"?)|[^ \t\r\n]+""",
    re.ASCII | re.DOTALL,
)


@functools.cache
def environment() -> Mapping[str, str]:
    """The variables as they were when XLA read them, or as near to that as can be known."""
    return _plugin.startup_environment or dict(os.environ)


def fields(argv_prefixes: tuple[str, ...], files: Files) -> dict[str, str]:
    found = named("", _pairs(_xla_flags()), files)
    found |= named("libtpu.", _pairs(split(environment().get("LIBTPU_INIT_ARGS", ""))), files)
    given = [argument for argument in sys.argv if argument.startswith(("--xla", *argv_prefixes))]
    return found | named("argv.", _pairs(given), files)


def named(prefix: str, pairs: Iterable[tuple[str, str]], files: Files) -> dict[str, str]:
    """A repeated flag keeps all its values in order: the last may win, or they may add up."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        if name.lstrip("-") not in OUTPUT_ONLY:
            values.setdefault(prefix + name, []).append(files.describe(value))
    return {name: " ".join(map(_quoted, each)) for name, each in values.items()}


def split(text: str) -> list[str]:
    def unquoted(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        double = re.sub(r"\\(.)", r"\1", match["double"] or "", flags=re.DOTALL)
        return match["name"] + (match["single"] or double)

    return [unquoted(match) for match in _FLAG.finditer(text)]


@functools.cache
def _xla_flags() -> list[str]:
    text = environment().get("XLA_FLAGS", "")
    if text.strip() and not text.lstrip().startswith("-"):  # It names a file of flags.
        text = os.fsdecode(Path(text).read_bytes())
    return split(text)


def _pairs(flags: Iterable[str]) -> Iterable[tuple[str, str]]:
    for flag in flags:
        name, equals, value = flag.partition("=")
        yield name, value if equals else "true"


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[^\s'\"]+", value) else repr(value)
