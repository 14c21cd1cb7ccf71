"""`isocache fingerprint` over many files at once."""

import subprocess
from typing import NamedTuple

from support.tools import ISOCACHE, clean_env

BATCH = 1000


class Outcome(NamedTuple):
    fingerprint: str | None  # None if the file was refused
    message: str  # the refusal, or any warning


def fingerprint_all(folder, names):
    """The outcome by name. The names hold no spaces or colons."""
    prints, messages = {}, dict.fromkeys(names, "")
    for start in range(0, len(names), BATCH):
        command = [ISOCACHE, "fingerprint", *names[start : start + BATCH]]
        done = subprocess.run(command, cwd=folder, env=clean_env(), capture_output=True, text=True)
        assert done.returncode in (0, 2), done.stderr
        prints |= {name: digest for digest, name in map(str.split, done.stdout.splitlines())}
        for line in done.stderr.splitlines():
            name = next(word for word in line.replace(":", " ").split() if word in messages)
            messages[name] += line
    return {name: Outcome(prints.get(name), messages[name]) for name in names}
