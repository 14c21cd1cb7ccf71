"""Short ways to run the isocache command."""

import json
import subprocess

from support.tools import ISOCACHE, clean_env

T = ("--target", "compiler=test")
NOWHERE = "unix:/nonexistent/sock"


def isocache(*arguments, input=None, **settings):
    """Keyword arguments become ISOCACHE_* variables."""
    named = {f"ISOCACHE_{k.upper()}": v for k, v in ({"url": NOWHERE} | settings).items()}
    command = [ISOCACHE, *arguments]
    return subprocess.run(
        command, env=clean_env(**named), input=input, capture_output=True, text=True
    )


def entries(daemon, *filters):
    return [json.loads(line) for line in daemon.cli("ls", "--json", *filters).stdout.splitlines()]
