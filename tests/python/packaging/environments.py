"""New Python environments, and what must hold in any that has installed Onward."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from support.helpers import parse
from support.paths import ROOT


def last_commit():
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()


@dataclass
class Environment:
    folder: Path
    """Programs run here, and the environment itself is in `env` below it."""
    variables: dict = field(default_factory=lambda: dict(os.environ))

    @classmethod
    def create(cls, python, folder):
        subprocess.run([python, "-m", "venv", folder / "env"], check=True)
        return cls(folder)

    def program(self, name):
        return self.folder / "env/bin" / name

    def call(self, program, *arguments, text=""):
        command = [self.program(program), *arguments]
        return subprocess.check_output(
            command, cwd=self.folder, env=self.variables, input=text, text=True
        )


def write_relu(folder):
    """Write a model and its input, and return the arguments of `onward` that run it."""
    onnx.save(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), folder / "m.onnx")
    (folder / "x.json").write_text("[-1, 2]")
    return ["run", folder / "m.onnx", "-i", folder / "x.json", "--json"]


RELU_RESULT = '"data": [0.0, 2.0]'


def assert_works(environment, label, provider_count):
    call = environment.call
    assert RELU_RESULT in call("onward", *write_relu(environment.folder))
    assert str(environment.folder) in call("python", "-c", "import onward; print(onward.__file__)")
    probe = "import onnxruntime, importlib.metadata as m; print(m.version('onnxruntime'))"
    assert call("onward", "exec", "-c", probe) == "1.32.0\n"
    assert "Usage: onward-test-runner" in call("onward-test-runner", "--help")
    probe = "import onnxruntime_genai as og; print(og.Generator.__module__)"
    assert call("onward", "exec", "-c", probe) == "onward.genai\n"

    manifest = json.loads(call("onward", "manifest", "--json"))
    probe = "import importlib.metadata as m; print(m.version('onward'), end='')"
    assert manifest["version"] == call("python", "-c", probe)
    assert manifest["version"].partition("+")[2] == label
    assert manifest["commit"] == last_commit()
    statuses = json.loads(call("onward", "providers", "--json"))
    assert [each["name"] for each in statuses] == manifest["providers"]
    assert len(statuses) == provider_count
    assert call("onward", "manifest", "--verify").count("is intact") == 5
    probe = "import ctypes; ctypes.CDLL('libonnxruntime.so').OrtGetApiBase()\n"
    probe += "print(open('/proc/self/maps').read())"
    assert "site-packages/onward/lib/libonward.so.1" in call("onward", "exec", "-c", probe)
