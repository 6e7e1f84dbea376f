import json
import os
import secrets
import signal

import numpy as np
import pytest

# The workers of a parallel run inherit the seed, so the one that is printed repeats any failure.
SEED = int(os.environ.setdefault("ONWARD_TEST_SEED", str(secrets.randbits(32))))

# A shell's background job starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"ONWARD_TEST_SEED={SEED}")


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture
def cli(capsys):
    """Runs `onward`, checks its exit status, and returns the error's message or else the output."""
    from onward._cli import main  # Other tests choose when Onward is first imported.

    def call(*arguments, status=0):
        assert main(arguments) == status
        printed = capsys.readouterr()
        if status == 1:
            return printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return call
