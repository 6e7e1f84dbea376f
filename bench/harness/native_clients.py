"""Building programs on onnxruntime's native library, from what `./dev` has put in $ONWARD_ORT."""

import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

HOME = Path(os.environ.get("ONWARD_ORT", "~/.cache/onward/ort")).expanduser()
SOURCE = HOME / "source"
DOTNET = HOME / "tools/lib/dotnet"
DOTNET_ENVIRONMENT = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_EnableDiagnostics": "0"}


def real_library() -> Path:
    """Return the library that is in onnxruntime's wheel."""
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (library,) = package.glob("capi/libonnxruntime.so.1.*")
    return library


def installed(library: Path, folder: Path) -> Path:
    """Link to a library under both of the names that programs look for, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (folder / name).symlink_to(library.absolute())
    return folder


def build_with(*command: object, cwd: Path | None = None) -> None:
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | DOTNET_ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")


def cached(name: str, recipe: Iterable[str | Path], build: Callable[[Path], None]) -> Path:
    """Return a folder that `build` has filled. It is made again if the recipe or its files change.

    The versions of onnxruntime's library and of its sources are part of every recipe.
    """
    digest = hashlib.sha256()
    for part in (real_library().name, SOURCE / "VERSION_NUMBER", *recipe):
        digest.update(part.read_bytes() if isinstance(part, Path) else part.encode())
    folder = HOME / "built" / f"{name}-{digest.hexdigest()[:12]}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            build(Path(scratch))
            # Another process may have finished first, and its folder is as good.
            if not folder.exists():
                os.rename(scratch, folder)
    return folder


def _compile_csharp(output: Path, *arguments: object) -> None:
    """Call the compiler itself, since `dotnet build` would ask NuGet for packages."""
    (compiler,) = DOTNET.glob("sdk/*/Roslyn/bincore/csc.dll")
    references = DOTNET.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")
    flags = ["-nologo", "-unsafe", "-optimize", *(f"-reference:{path}" for path in references)]
    build_with(DOTNET / "dotnet", compiler, *flags, f"-out:{output}", *arguments)


def dotnet_version() -> str:
    (runtime,) = DOTNET.glob("shared/Microsoft.NETCore.App/*")
    return runtime.name


def csharp_binding() -> Path:
    """Return onnxruntime's managed assembly."""
    name = "Microsoft.ML.OnnxRuntime"

    def build_binding(folder: Path) -> None:
        files = sorted((SOURCE / "csharp/src" / name).rglob("*.shared.cs"))
        files = [path for path in files if not path.name.startswith("AssemblyInfo")]
        _compile_csharp(folder / f"{name}.dll", "-target:library", *files)

    return cached("csharp", [dotnet_version(), Path(__file__)], build_binding) / f"{name}.dll"


def csharp_program(source: Path) -> list[str]:
    """Return the command that runs a C# file on onnxruntime's own binding."""
    runtime = dotnet_version()

    def build_program(folder: Path) -> None:
        binding = csharp_binding()
        shutil.copy(binding, folder)
        _compile_csharp(folder / "main.dll", "-warnaserror", f"-reference:{binding}", source)
        options = {"framework": {"name": "Microsoft.NETCore.App", "version": runtime}}
        (folder / "main.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))

    folder = cached(f"csharp-{source.stem}", [runtime, Path(__file__), source], build_program)
    return [str(DOTNET / "dotnet"), str(folder / "main.dll")]
