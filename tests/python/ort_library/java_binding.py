"""Building onnxruntime's Java binding, unedited, and programs that use it."""

import shutil
from pathlib import Path

from harness.native_clients import SOURCE, build_with, cached, real_library

MAIN = SOURCE / "java/src/main"
INCLUDES = (
    SOURCE / "include",
    SOURCE / "include/onnxruntime",
    SOURCE / "include/onnxruntime/core/session",
    SOURCE / "orttraining/orttraining/training_api/include",
)


def _build(folder):
    sources = [*MAIN.glob("java/**/*.java"), *MAIN.glob("jvm/**/*.java")]
    build_with("javac", "-encoding", "UTF-8", "-d", folder, "-h", folder / "include", *sources)
    version = (SOURCE / "VERSION_NUMBER").read_text().strip()
    (folder / "include/onnxruntime_config.h").write_text(f'#define ORT_VERSION "{version}"\n')
    jdk = Path(shutil.which("javac")).resolve().parents[1] / "include"
    flags = [f"-I{path}" for path in (folder / "include", jdk, jdk / "linux", *INCLUDES)]
    output = folder / "libonnxruntime4j_jni.so"
    build_with(
        "cc", "-shared", "-fPIC", *flags, *MAIN.glob("native/*.c"), real_library(), "-o", output
    )


def binding():
    """Return the folder of its classes and its JNI library."""
    return cached("java", [Path(__file__)], _build)


def compiled(source):
    def build(folder):
        build_with("javac", "-Xlint:all", "-Werror", "-cp", binding(), "-d", folder, source)

    return cached(f"java-{source.stem}", [Path(__file__), source], build)


def java_program(source, library):
    """Return the command that runs a Java file on the binding, and the binding on that library."""
    return [
        "java",
        f"-Donnxruntime.native.onnxruntime.path={library}",
        f"-Donnxruntime.native.onnxruntime4j_jni.path={binding()}/libonnxruntime4j_jni.so",
        "-cp",
        f"{binding()}:{compiled(source)}",
        source.stem,
    ]
