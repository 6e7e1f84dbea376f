"""Running ONNX's cases, and the checks of providers/on_gpu/, on a provider."""

import os
import sys

from conftest import SEED

from support.gpus import run_together
from support.onnx_cases import cases_folder
from support.paths import EXCLUSIONS, RUNNER, TESTS

CHECKS = TESTS / "providers/on_gpu"


def assert_node_tests_pass(provider, environment, on_device, runner=RUNNER):
    """Assert that all node tests pass, and that exactly `on_device` of them need no CPU."""
    command = [runner, "--provider", provider, "--skip", EXCLUSIONS, cases_folder() / "node"]
    shards = os.cpu_count()
    jobs = (([*command, "--shard", f"{i + 1}/{shards}"], environment) for i in range(shards))
    statuses, outputs = zip(*run_together(*jobs), strict=True)
    lines = "".join(outputs).splitlines()
    assert [line for line in lines if line.startswith("FAIL")] == []
    assert set(statuses) == {0}, [output[-300:] for output in outputs]
    passed = [line for line in lines if line.startswith("PASS")]
    assert sum(line.endswith(" on the device") for line in passed) == on_device


def assert_checks_pass(*jobs, marker):
    """Run jobs side by side. Each job is the names of some checks, and their environment."""

    def job(files, environment):
        paths = [CHECKS / f"check_{name}.py" for name in files]
        command = [sys.executable, "-m", "pytest", "-q", "-m", marker, *paths]
        return command, environment | {"ONWARD_TEST_SEED": str(SEED)}

    for status, output in run_together(*(job(*each) for each in jobs)):
        assert status == 0, output
