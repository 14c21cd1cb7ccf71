"""What structural matching is worth, over a series of edits to a copy of Equinox and Optax code."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.peers.jax_cache import Settings, own_cache
from support.daemon import Daemon
from support.tools import clean_env

# Runs train.py, and prints the name and CPU seconds of each real compile.
RUNNER = """
import json, runpy, time
from jax._src import compiler
real, compiles = compiler.backend_compile_and_load, []
def timed(*arguments):
    started = time.process_time()
    executable = real(*arguments)
    name = arguments[1].operation.attributes["sym_name"].value
    compiles.append((name, time.process_time() - started))
    return executable
compiler.backend_compile_and_load = timed
runpy.run_path("train.py", run_name="__main__")
print(json.dumps(compiles))
"""

Edit = Callable[[Path], Path]


def replace(pattern: str, replacement: str, files: str = "train.py") -> Edit:
    def edit(project: Path) -> Path:
        count = 0
        for file in project.glob(files):
            text, made = re.subn(pattern, replacement, file.read_text())
            if made:
                file.write_text(text)
            count += made
        assert count, f"{pattern} is not in {files}"
        return project

    return edit


EDITS: list[tuple[str, Edit]] = [
    ("Run again", lambda project: project),
    ("Move the project", lambda project: project.rename(project.with_name("moved"))),
    ("Add comments to Equinox", replace(r"\A", "# A note.\n\n", "equinox/nn/*.py")),
    ("Rename the step function", replace("train_step", "update_step")),
    ("Change the learning rate", replace("1e-3", "3e-4")),
    ("Rename the jitted loss", replace("sequence_loss", "token_loss")),
    ("Inline a variable", replace(r"logits = (.*)\n(.*)\(logits", r"pass\n\2(\1")),
    ("Rename a metric", replace('"loss"', '"train_loss"')),
    ("Change the activation", replace("nn.gelu", "nn.silu")),
    ("Rename an Equinox field", replace("query_proj", "q_proj", "equinox/nn/_attention.py")),
    ("Rename an Optax helper", replace("tree_bias_correction", "tree_debias", "optax/**/*.py")),
    ("Swap two statements", replace(r"( +attended = .*\n)( +mixed = .*\n)", r"\2\1")),
    ("Change the batch size", replace("BATCH = 8", "BATCH = 16")),
    ("Restore the batch size", replace("BATCH = 16", "BATCH = 8")),
]


def run(project: Path, settings: Settings) -> tuple[str, dict[str, object]]:
    env = clean_env(JAX_PLATFORMS="cpu", PYTHONPATH=project, **settings)
    output = subprocess.check_output(
        [sys.executable, "-c", RUNNER], cwd=project, env=env, text=True
    )
    digest, listed = output.splitlines()
    compiles = json.loads(listed)
    step_hit = not any(name.endswith("_step") for name, _ in compiles)
    return digest, {"hit": step_hit, "compile_seconds": sum(seconds for _, seconds in compiles)}


def measure(folder: Path) -> list[dict]:
    project = folder / "project"
    for package in ("equinox", "optax"):
        source = Path(importlib.util.find_spec(package).origin).parent
        shutil.copytree(source, project / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(Path(__file__).with_name("edited_model.py"), project / "train.py")
    results = []
    with Daemon() as daemon:
        sides = {"isocache": {"ISOCACHE_URL": daemon.url}, "jax": own_cache(folder / "jax")}
        for settings in sides.values():
            run(project, settings)
        for name, edit in EDITS:
            project = edit(project)
            expected, uncached = run(project, {})
            assert not uncached["hit"], "compiles go unnoticed"
            results.append({"edit": name})
            for side, settings in sides.items():
                digest, results[-1][side] = run(project, settings)
                assert digest == expected, f"{side} gave other numbers after: {name}"
    return results


def table(results: list[dict]) -> str:
    sides = ("isocache", "jax")
    lines = ["| Edit | isocache | JAX's cache |", "|---|---|---|"]
    for row in results:
        cells = ("hit" if row[s]["hit"] else f"{row[s]['compile_seconds']:.1f} s" for s in sides)
        lines.append(f"| {row['edit']} | {' | '.join(cells)} |")
    totals = (
        f"{sum(row[s]['hit'] for row in results)} of {len(results)} hit; "
        f"{sum(row[s]['compile_seconds'] for row in results):.1f} CPU-s compiling"
        for s in sides
    )
    return "\n".join([*lines, f"| **In all** | {' | '.join(totals)} |"])
