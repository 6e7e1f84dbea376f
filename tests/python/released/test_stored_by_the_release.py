"""What the release wrote opens whole, and goes on as it did there. See stored_cases.py."""

import json
import pickle
import zipfile

import numpy as np
import onward
import pytest
import safetensors.numpy
from onward._cli import main
from released import stored_cases as cases

STORED = zipfile.Path(cases.ARCHIVE)
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", cases.TRAINERS)
def test_a_checkpoint_resumes(name, tmp_path):
    stored = (STORED / f"{name}.ckpt").read_bytes()
    (tmp_path / "run.ckpt").write_bytes(stored)
    trainer = cases.trainer(name)
    trainer.load_checkpoint(tmp_path / "run.ckpt")

    tensors, state = safetensors.numpy.load(stored), trainer.state_dict()
    assert tensors.pop("onward/version") == 1
    for key, tensor in tensors.items():
        np.testing.assert_array_equal(state[key], tensor, err_msg=key, strict=True)

    # Another CPU may round a 16-bit operand the other way.
    tolerance = 1e-2 if "precision" in cases.TRAINERS[name] else 1e-4
    shown = cases.go_on(trainer, name)
    assert shown.keys() == EXPECTED[name].keys()
    for key, expected in EXPECTED[name].items():
        np.testing.assert_allclose(shown[key], expected, tolerance, tolerance / 10, err_msg=key)


@pytest.mark.parametrize("name", cases.SESSIONS)
def test_a_pickled_session_runs_without_its_files(name):
    session = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    expected = dict(EXPECTED[name])
    y = expected.pop("y")
    for each in (session, pickle.loads(pickle.dumps(session))):
        shown = cases.describe(each)
        np.testing.assert_allclose(shown["y"], y, atol=1e-5)
        assert {key: shown[key] for key in expected} == expected


def test_a_pickled_session_keeps_its_config_entries():
    session = pickle.loads((STORED / "from_bytes.pickle").read_bytes())
    options = session.get_session_options()
    assert isinstance(options, onward.SessionOptions)
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_a_manifest_is_shown_and_verified(cli, capsys, tmp_path):
    text = (STORED / "manifest.json").read_text()
    (tmp_path / "manifest.json").write_text(text)
    manifest = json.loads(text)
    assert (manifest["format"], manifest["commit"][:7]) == (1, cases.RELEASE)
    assert manifest.items() <= cli("manifest", str(tmp_path), "--json").items()
    shown = cli("manifest", str(tmp_path))
    assert all(each["name"] in shown for each in manifest["dependencies"])
    (binary,) = manifest["binaries"]
    assert main(["manifest", str(tmp_path), "--verify", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["problems"] == {binary["path"]: "is missing"}
