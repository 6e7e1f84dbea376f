"""The manifest of a checkout and of a CMake install. test_packages.py has the packages'."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

import onward
import pytest
from onward import _core

from support.gpus import run_onward
from support.paths import ROOT


@pytest.fixture
def prefix(tmp_path):
    command = [
        "cmake",
        "--install",
        ROOT / "build/release",
        "--strip",
        "--prefix",
        tmp_path / "a b",
    ]
    subprocess.run(command, check=True, capture_output=True)
    return (tmp_path / "a b").rename(tmp_path / "moved")


def test_it_describes_this_build():
    manifest = json.loads(run_onward("manifest", "--json")[1])
    assert manifest["version"] == onward.__version__
    assert re.fullmatch(r"[0-9a-f]{40}(-dirty)?|unknown", manifest["commit"])
    assert manifest["providers"] == onward.get_all_providers()
    assert set(manifest["instruction_sets"]) >= set(_core.available_isas())
    assert manifest["options"]["CMAKE_BUILD_TYPE"] == "Release"
    binary = Path(_core.__file__)
    names = [binary.name, "lib/libonward.so.1", "lib/libonnxruntime.so.1"]
    digests = [hashlib.sha256((binary.parent / name).read_bytes()).hexdigest() for name in names]
    assert manifest["binaries"] == [
        {"path": name, "sha256": digest} for name, digest in zip(names, digests, strict=True)
    ]
    dependencies = {each["name"]: each for each in manifest["dependencies"]}
    assert all(
        re.search(r"\d", each["version"]) and each["licence"] for each in dependencies.values()
    )
    (required,) = re.findall(r"^dependencies = (.*)", (ROOT / "pyproject.toml").read_text(), re.M)
    for name in re.findall(r'"(\w+)', required):
        assert f'"{name}{dependencies[name]["version"]}"' in required
    status, text = run_onward("manifest")
    assert (status, digests[0] in text, manifest["compiler"] in text) == (0, True, True)
    assert run_onward("manifest", "--verify") == (0, "".join(f"{x} is intact\n" for x in names))


def test_a_changed_or_missing_binary_fails(prefix):
    assert run_onward("manifest", prefix, "--verify")[0] == 0
    (library,) = prefix.glob("lib*/libonward.so.1")
    contents = bytearray(library.read_bytes())
    contents[len(contents) // 2] ^= 1
    library.write_bytes(contents)
    status, output = run_onward("manifest", prefix, "--verify")
    assert (status, "libonward.so.1 has changed" in output) == (1, True)
    library.unlink()
    status, output = run_onward("manifest", prefix, "--verify", "--json")
    assert (status, [*json.loads(output)["problems"].values()]) == (1, ["is missing"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: "{", "is damaged"),
        (lambda m: "[]", "is damaged"),
        (lambda m: json.dumps(m | {"binaries": []}), "is damaged"),
        (lambda m: json.dumps(m | {"binaries": [{"path": 1}]}), "is damaged"),
        (lambda m: json.dumps(m | {"format": 2}), "has format 2; upgrade"),
    ],
)
def test_a_damaged_manifest(change, message, tmp_path):
    assert "there is no manifest in" in run_onward("manifest", tmp_path)[1]
    manifest = json.loads(Path(onward.__file__).with_name("manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(change(manifest))
    status, output = run_onward("manifest", tmp_path, "--verify")
    assert (status, message in output) == (1, True)
