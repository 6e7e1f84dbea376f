"""The DirectML provider's lowering, on an interpreter. test_windows.py has its device layer."""

import json

import onward
import pytest

from support.device_checks import assert_checks_pass, assert_node_tests_pass
from support.gpus import CPU, DML, INTERPRETING, on_dml_interpreter, run_onward
from support.helpers import parse


@pytest.fixture(scope="module")
def interpreter(tmp_path_factory):
    return on_dml_interpreter(tmp_path_factory.mktemp("interpreter"))


def test_it_needs_windows():
    assert "DirectML needs Windows" in run_onward("providers")[1]
    model = parse("(float[1] x) => (float[1] y) { y = Neg(x) }").SerializeToString()
    with pytest.warns(UserWarning, match="DirectML needs Windows"):
        assert onward.InferenceSession(model, providers=[DML]).get_providers() == [CPU]


@pytest.mark.parametrize(
    ("device", "on_device"),
    [({}, 1264), ({"INTERPRETER_LEVEL": "4"}, 1067), ({"INTERPRETER_LACKS": "2 4 7 10 11"}, 967)],
    ids=["level 5", "level 4", "no 16 or 64 bits"],
)
def test_onnxs_cases(device, on_device):
    assert_node_tests_pass(DML, device, on_device, INTERPRETING / "interpreting-test-runner")


def test_an_old_directml_is_explained(interpreter):
    output = run_onward("providers", INTERPRETER_LEVEL="2", **interpreter)[1]
    assert "this DirectML has feature level 2, and Onward needs 4" in output


def test_a_software_adapter_is_no_gpu(interpreter):
    output = run_onward("providers", **interpreter)[1]
    assert "Device 0: A small interpreter" in output
    assert "Basic Render Driver" not in output
    output = run_onward("providers", INTERPRETER_NO_GPU="1", **interpreter)[1]
    assert "Reason: Windows has no GPU that supports DirectX 12" in output


def test_the_check_command(interpreter):
    status, output = run_onward("check", "dml", "--quick", "--json", **interpreter)
    results = json.loads(output)["results"]
    assert [each for each in results if each["failure"]] == []
    (products,) = (x for x in results if (x["name"], x["dtype"]) == ("products", "float32"))
    assert {name for piece in products["work"] for name in piece["by"]} == {"DirectML"}
    assert status == 0


def test_sessions_and_generation(interpreter, tmp_path):
    log = {"INTERPRETER_LOG": tmp_path / "compiled.txt"}
    assert_checks_pass((["directml"], interpreter | log), marker="not full")


@pytest.mark.full
def test_real_models_and_random_graphs(interpreter):
    assert_checks_pass((["directml"], interpreter), (["graphs"], interpreter), marker="full")
