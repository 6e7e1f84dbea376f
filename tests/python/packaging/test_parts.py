"""What `./dev package` chooses to build, and how it names it. Nothing is compiled here."""

import hashlib
import json
import tarfile
import zipfile
from xml.etree import ElementTree

import onward
import pytest

from native.test_native import prefix  # noqa: F401
from packages import nuget
from packages.contents import files_in
from packages.parts import all_parts, choose, outdated
from packages.platforms import LINUX_X86
from support.gpus import run_onward
from support.paths import ROOT

RELEASE = onward.__version__


@pytest.fixture(autouse=True)
def usual_settings(monkeypatch):
    monkeypatch.delenv("ONWARD_PROVIDERS", raising=False)
    monkeypatch.delenv("ONWARD_DIRECTML_DLL", raising=False)


def parts_in(folder):
    return {part.name: part for part in all_parts(ROOT, folder)}


def write_wheel(path, **manifest):
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("onward/manifest.json", json.dumps(manifest))
    return path


def test_only_the_whole_build_has_a_plain_version(monkeypatch, tmp_path):
    files = [part.file for part in parts_in(tmp_path).values()]
    assert f"onward-{RELEASE}-cp312-abi3-manylinux_2_28_aarch64.whl" in files
    assert f"Onward.Native.{RELEASE}.nupkg" in files
    assert [file for file in files if "+" in file] == []
    monkeypatch.setenv("ONWARD_PROVIDERS", "opencl,cuda,dml")
    assert [part.file for part in parts_in(tmp_path).values()] == files

    monkeypatch.setenv("ONWARD_PROVIDERS", "dml,cuda")
    parts = parts_in(tmp_path)
    assert parts.pop("nuget").file == f"Onward.Native.Cpu.Cuda.Dml.{RELEASE}.nupkg"
    assert parts.pop("source").file == f"onward-{RELEASE}.tar.gz"
    assert all(f"-{RELEASE}+cpu.cuda.dml-" in part.file for part in parts.values())


def test_a_wheel_that_bundles_another_directml_is_built_again(monkeypatch, tmp_path):
    (tmp_path / "DirectML.dll").write_bytes(b"one")
    monkeypatch.setenv("ONWARD_DIRECTML_DLL", str(tmp_path / "DirectML.dll"))
    labelled = [part for part in parts_in(tmp_path).values() if "+" in part.file]
    assert labelled == [x for x in labelled if x.file.endswith("win_amd64.whl")] != []
    digest = hashlib.sha256(b"one").hexdigest()
    write_wheel(tmp_path / labelled[0].file, binaries=[{"sha256": digest}])
    assert [part.is_in(tmp_path) for part in labelled] == [True, False, False]
    (tmp_path / "DirectML.dll").write_bytes(b"another")
    assert not labelled[0].is_in(tmp_path)


def test_parts_are_chosen_by_their_words(tmp_path):
    parts = all_parts(ROOT, tmp_path)

    def chosen(*names):
        return [part.name for part in choose(parts, names)]

    assert chosen() == [part.name for part in parts]
    assert chosen("linux-3.12") == ["linux-x86_64-wheel-3.12", "linux-aarch64-wheel-3.12"]
    assert chosen("macos", "source") == ["source", "macos-arm64-library"]
    libraries = [f"{x}-library" for x in ("linux-x86_64", "linux-aarch64", "windows-x86_64")]
    assert chosen("nuget") == [*libraries, "nuget"]
    with pytest.raises(SystemExit, match=r"(?s)no part is named 'solaris'.*linux-aarch64-library"):
        chosen("solaris")


def test_packages_of_other_commits_are_outdated_and_other_files_are_not(tmp_path):
    write_wheel(tmp_path / "onward-1-new.whl", commit="new")
    old = write_wheel(tmp_path / "onward-1-old.whl", commit="old")
    cut_short = tmp_path / "libonward-1.tar.gz"
    cut_short.write_bytes(b"\x1f\x8b")
    write_wheel(tmp_path / "other-1.whl", commit="old")
    assert outdated(tmp_path, "new") == [cut_short, old]


def test_the_nuget_package_keeps_the_manifest_true(prefix, tmp_path):  # noqa: F811
    with tarfile.open(tmp_path / "library.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(prefix, "libonward")
    nuget.build({LINUX_X86: tmp_path / "library.tar.gz"}, "1.2.3+cpu", tmp_path / "a.zip")
    files = files_in(tmp_path / "a.zip")
    assert {x for x in files if "/native/" in x} == {
        "runtimes/linux-x64/native/libonnxruntime.so",
        "runtimes/linux-x64/native/libonward.so.1",
    }
    metadata = ElementTree.fromstring(files["Onward.Native.Cpu.nuspec"])[0]
    assert metadata.findtext("{*}version") == "1.2.3"
    assert ", ".join(onward.get_all_providers()) in metadata.findtext("{*}description")
    zipfile.ZipFile(tmp_path / "a.zip").extractall(tmp_path / "restored")
    assert run_onward("manifest", tmp_path / "restored/runtimes/linux-x64", "--verify")[0] == 0
