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
