"""The files in dist/, as users get them. `./dev test packages` builds them, and runs these."""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path, PurePosixPath

import numpy as np
import onward
import pytest
from environments import Environment, assert_works, last_commit
from repository.snippets import commands, written_in

import onnx
from harness import native_clients
from native.test_native import classifier, numbers  # noqa: F401
from packages import binaries
from packages.contents import files_in
from packages.parts import all_parts
from packages.places import CACHE, pip_install
from packages.platforms import LINUX_ARM, LINUX_X86, MAC
from support.gpus import run_onward
from support.helpers import assert_close, floats, parse, run_onnxruntime
from support.paths import ROOT
from support.training_models import convolutional

pytestmark = pytest.mark.packages

DIST = ROOT / "dist"
PACKAGES = {part.name: DIST / part.file for part in all_parts(ROOT, DIST)}
OLDEST, NEWEST = "3.10", "3.15"


def wheel_for(platform, python):
    return PACKAGES[f"{platform.name}-wheel-{python if python in binaries.ABIS else '3.12'}"]


def unpacked(platform, folder):
    shutil.unpack_archive(PACKAGES[f"{platform.name}-library"], folder / "unpacked")
    (prefix,) = (folder / "unpacked").iterdir()
    return prefix


@pytest.mark.parametrize("name", PACKAGES)
def test_it_has_its_manifest_and_licences(name):
    files = files_in(PACKAGES[name])
    manifests = [PurePosixPath(x) for x in files if x.endswith("/manifest.json")]
    manifests = [x for x in manifests if "tests" not in x.parts]
    assert len(manifests) == (3 if name == "nuget" else 1)
    for path in manifests:
        manifest = json.loads(files[str(path)])
        assert (manifest["commit"], manifest["version"]) == (last_commit(), onward.__version__)
        assert manifest["providers"] == onward.get_all_providers()
        for binary in manifest["binaries"]:
            contents = files[os.path.normpath(path.parent / binary["path"])]
            assert hashlib.sha256(contents).hexdigest() == binary["sha256"]
            assert [x for x in (ROOT, CACHE) if os.fsencode(x) in contents] == []
        beside = f"{path.parent}/" if name == "nuget" else ""
        texts = {PurePosixPath(x).name: files[x] for x in files if x.startswith(beside)}
        within = [x["name"] for x in manifest["dependencies"] if x["use"].startswith("compiled")]
        assert {"fmt", "highway", "utf8proc"} <= set(within)
        assert [x for x in within if len(texts.get(f"{x}.txt", "")) < 500] == []
        assert texts["LICENSE"] == (ROOT / "LICENSE").read_bytes()


def test_a_second_run_builds_nothing():
    before = {path: path.stat().st_mtime_ns for path in PACKAGES.values()}
    subprocess.run([ROOT / "dev", "package"], check=True)
    assert {path: path.stat().st_mtime_ns for path in PACKAGES.values()} == before


def serves_a_reply(environment, arguments):
    command = [environment.program("onward"), *arguments, "--port=0", "--json"]
    with subprocess.Popen(command, env=environment.variables, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"].rstrip("/")
            question = {"role": "user", "content": "What is the capital of France?"}
            body = json.dumps({"messages": [question], "temperature": 0}).encode()
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{url}/v1/chat/completions", body, headers)
            with urllib.request.urlopen(request) as reply:
                return json.load(reply)["choices"][0]["message"]["content"]
        finally:
            server.send_signal(signal.SIGINT)


@pytest.mark.parametrize("python", [OLDEST, NEWEST])
def test_the_readmes_examples_run_with_no_compiler(python, tmp_path):
    environment = Environment.create(LINUX_X86.python(python) / "bin/python", tmp_path)
    environment.variables["PATH"] = str(tmp_path / "env/bin")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = {}
    for line in (each.text for each in commands() if each.page == "README"):
        for command in line.split("&&"):
            program, *arguments = shlex.split(command, comments=True)
            if program == "pip":
                shown, extras = re.fullmatch(r"(.*)(\[.*\])", arguments[1]).groups()
                assert ROOT / shown == wheel_for(LINUX_X86, NEWEST)
                environment.call("pip", "install", f"{wheel_for(LINUX_X86, python)}{extras}")
            elif arguments[0] == "serve":
                printed["serve"] = serves_a_reply(environment, arguments)
            elif program == "onward":
                question = "What is the capital of France?\n"
                printed[arguments[0]] = environment.call("onward", *arguments, text=question)
    assert "Paris" in printed["chat"]
    assert "Paris" in printed["serve"]
    assert "Wrote small.onnx" in printed["quantize"]
    assert printed["run"].startswith("shipping")

    graph = "(float[n, 3, h, w] pixel_values) => (y) { y = GlobalAveragePool(pixel_values) }"
    onnx.save(parse(graph), tmp_path / "model.onnx")
    (snippet,) = (each.text for each in written_in("python") if each.page == "README")
    program = f"import numpy; images = numpy.ones((1, 3, 4, 4), 'f')\n{snippet}\n"
    assert environment.call("python", "-c", program + "print(outputs[0].sum())") == "3.0\n"
    assert_works(environment, "", 4)


ON_ANY_PYTHON = """
import sys, numpy, onward
session = onward.InferenceSession(sys.argv[1])
numpy.save(sys.argv[2], session.run(None, {"x": numpy.load(sys.argv[2])})[0])
try:
    session.run(None, {"x": numpy.zeros(1, "f")})
except onward.errors.InvalidArgument:
    print("refused", onward._core.available_isas()[0])
"""


@pytest.mark.parametrize("python", binaries.ABIS)
@pytest.mark.parametrize("platform", [LINUX_X86, LINUX_ARM], ids=lambda each: each.name)
def test_a_model_runs_on_the_oldest_glibc(platform, python, rng, tmp_path):
    """The compiler's own copy of glibc 2.28 stands for such a system, and qemu for an Arm CPU."""
    tags = [platform.wheel_tag, platform.wheel_tag.replace("_2_28", "2014")]
    arguments = [*(f"--platform={tag}" for tag in tags), "--python-version", python]
    pip_install(tmp_path / "site", *arguments, "--only-binary=:all:", wheel_for(platform, python))
    compiler = platform.toolchain().definitions["CMAKE_CXX_COMPILER"]
    system, for_numpy = (
        Path(subprocess.check_output([compiler, question], text=True).strip())
        for question in ("-print-sysroot", "-print-file-name=libstdc++.so.6")
    )
    home = platform.python(python)
    (loader,) = system.glob("lib64/ld-linux*")
    libraries = f"{loader.parent}:{home}/lib:{for_numpy.resolve().parent}"
    start = [loader, "--library-path", libraries, home / "bin/python"]
    if platform is LINUX_ARM:
        start = ["qemu-aarch64", "-cpu", "max", *start]
    model, x = convolutional(rng), floats(rng, 3, 3, 8, 8)
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    printed = subprocess.check_output(
        [*start, "-c", ON_ANY_PYTHON, tmp_path / "model.onnx", tmp_path / "x.npy"],
        env={"PYTHONHOME": home, "PYTHONPATH": tmp_path / "site", "PATH": os.environ["PATH"]},
        text=True,
    )
    best = "neonbf16" if platform is LINUX_ARM else onward._core.available_isas()[0]
    assert printed == f"refused {best}\n"
    assert_close([np.load(tmp_path / "x.npy")], run_onnxruntime(model, {"x": x}), 1e-4)


def test_the_source_distribution_builds(tmp_path):
    """The wheels are optimized builds of the same files, so this one can be quick."""
    environment = Environment.create(sys.executable, tmp_path)
    environment.variables["ONWARD_PROVIDERS"] = "none"
    environment.call(
        "pip", "install", "-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0", PACKAGES["source"]
    )
    assert_works(environment, "cpu", 1)


def test_a_c_program_builds_on_the_archive(classifier, tmp_path):  # noqa: F811
    prefix = unpacked(LINUX_X86, tmp_path)
    assert run_onward("manifest", prefix, "--verify")[0] == 0
    exports = subprocess.check_output(["nm", "-Dj", "--defined-only", prefix / "lib/libonward.so"])
    assert [x for x in exports.decode().split() if not x.lower().startswith("onward_")] == []
    configure = ["-S", ROOT / "examples/native", f"-DCMAKE_PREFIX_PATH={prefix}"]
    subprocess.run(["cmake", *configure, "-B", tmp_path / "out", "-G", "Ninja"], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "out"], check=True)
    arguments, expected = classifier
    printed = subprocess.check_output([tmp_path / "out/classify_c", *arguments], text=True)
    assert_close([numbers(printed)], [expected], 1e-4)


def test_the_library_for_macos_asks_for_the_cpus_features(tmp_path):
    library = (unpacked(MAC, tmp_path) / "lib/libonward.1.dylib").read_bytes()
    assert library.startswith(b"\xcf\xfa\xed\xfe\x0c\0\0\x01")  # A 64-bit Mach-O file for Arm.
    names = [b"_onward_version", b"_sysctlbyname", b"FEAT_DotProd", b"FEAT_I8MM", b"FEAT_BF16"]
    assert [name for name in names if name not in library] == []


def test_a_csharp_program_restores_the_nuget_package(classifier, tmp_path):  # noqa: F811
    """The project is the docs', but for onnxruntime's assembly, which is built from its source."""
    (shown,) = written_in("xml")
    binding = f'<Reference Include="{native_clients.csharp_binding()}" />'
    settings = re.sub('<PackageReference Include="Microsoft[^>]*>', binding, shown.text)
    framework = "net" + native_clients.dotnet_version().rpartition(".")[0]
    program = f"<OutputType>Exe</OutputType><TargetFramework>{framework}</TargetFramework>"
    (tmp_path / "app.csproj").write_text(
        f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{program}</PropertyGroup>'
        f"{settings.replace('path/to/dist', str(DIST))}</Project>"
    )
    no_index = "<configuration><packageSources><clear /></packageSources></configuration>"
    (tmp_path / "nuget.config").write_text(no_index)
    shutil.copy(ROOT / "examples/csharp/Classify.cs", tmp_path)

    variables = os.environ | native_clients.DOTNET_ENVIRONMENT | {"DOTNET_CLI_HOME": tmp_path}
    variables |= {"NUGET_PACKAGES": tmp_path / ".restored", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}

    def dotnet(*arguments):
        command = [native_clients.DOTNET / "dotnet", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    dotnet("build", "--disable-build-servers", "-p:UseAppHost=false", "--output", "out")
    arguments, expected = classifier
    assert_close([numbers(dotnet("out/app.dll", *arguments))], [expected], 1e-4)
    assert (
        run_onward("manifest", next(tmp_path.glob(".restored/*/*/*/linux-x64")), "--verify")[0] == 0
    )
    description = files_in(PACKAGES["nuget"])["Onward.Native.nuspec"].decode()
    assert ", ".join(onward.get_all_providers()) in description
