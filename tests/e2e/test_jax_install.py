"""The package, installed as users install it, runs the main job against an installed daemon."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from support import daemon as daemon_module
from support import jax_worker
from support.tools import BUILD, ROOT, program

pytestmark = pytest.mark.heavy

start_worker = jax_worker.start_worker


def run(*command, **options):
    return subprocess.check_output([*map(str, command)], text=True, **options).strip()


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    [built] = folder.glob("isocache-*-py3-none-any.whl")
    assert "isocache/py.typed" in zipfile.ZipFile(built).namelist()
    return built


def git_url(folder):
    """Of a new repository, so that the test also runs from a source archive, or before a commit."""
    shutil.copytree(ROOT / "client", folder / "client")
    for name in ("pyproject.toml", "LICENSE", "README.md", ".gitignore"):
        if (ROOT / name).exists():
            shutil.copy(ROOT / name, folder)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
        run(*git, *arguments, cwd=folder)
    return f"git+file://{folder}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_main_job(source, start_worker, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(program("cmake"), "--install", BUILD, "--prefix", tmp_path / "prefix")
    [installed] = (tmp_path / "prefix").glob("*bin/isocached")
    monkeypatch.setattr(daemon_module, "ISOCACHED", installed)

    python = tmp_path / "env" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", source(tmp_path / "source"))
    where = run(python, "-c", "import isocache; print(*isocache.__path__)", cwd=tmp_path)
    assert where.startswith(str(tmp_path / "env"))
    # JAX is borrowed from the tests' environment: a copy of its own would take half a gigabyte.
    Path(where).with_name("borrowed.pth").write_text(sysconfig.get_path("purelib"))

    with daemon_module.Daemon() as daemon:
        jax_worker.run_main_job(lambda to: start_worker(to, python=python), daemon)
