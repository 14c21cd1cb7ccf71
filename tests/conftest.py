import contextlib

import pytest

from support.daemon import Daemon


@pytest.fixture
def start_daemon():
    """Starts daemons with the given flags, and ends them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Daemon(*flags, **options))


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
