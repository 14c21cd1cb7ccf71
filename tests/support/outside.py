"""Running outside tools against a test's daemon."""

import re
import subprocess

from support.protocol import create_token
from support.tools import ROOT, clean_env

EXAMPLES = ROOT / "examples"


def run(*command, cwd=None, **variables):
    """Runs a command that must succeed, without the user's own settings for these tools."""
    prefixes = ("TORCH", "TRITON_", "TVM_", "PYTEST_")
    env = {
        name: value
        for name, value in clean_env().items()
        if not name.startswith(prefixes) and not name.lower().endswith("_proxy")
    }
    env |= {"PYTHONPATH": str(ROOT / "client" / "python")}
    env |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def redis_port(daemon):
    return int(re.search(r"rediss?://127\.0\.0\.1:(\d+)", daemon.log.read_text())[1])


def team_tokens(file):
    """A token for each right in the namespace `team`, and one for another namespace."""
    grants = {"read": "team=read", "write": "team=write", "stranger": "other=write"}
    return {name: create_token(file, name, grant) for name, grant in grants.items()}
