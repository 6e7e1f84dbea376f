import os
import secrets

import numpy as np
import pytest

SEED = int(os.environ.get("ONWARD_TEST_SEED", secrets.randbits(32)))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"ONWARD_TEST_SEED={SEED}")


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)
