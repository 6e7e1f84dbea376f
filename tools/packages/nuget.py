"""The NuGet package, which takes the place of onnxruntime's native one."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

from packages.platforms import Platform

SPECIFICATION = """\
<?xml version="1.0" encoding="utf-8"?>
<package xmlns="http://schemas.microsoft.com/packaging/2013/05/nuspec.xsd">
  <metadata>
    <id>{name}</id>
    <version>{release}</version>
    <authors>The Onward project</authors>
    <license type="expression">Apache-2.0</license>
    <description>{description}</description>
    <tags>native onnx onnxruntime inference</tags>
  </metadata>
</package>
"""
CONTENT_TYPES = """\
<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
{overrides}</Types>
"""


def _identity(version: str) -> tuple[str, str]:
    """NuGet takes versions that differ only in their label for one, so the label joins the name."""
    release, _, label = version.partition("+")
    return f"Onward.Native.{label.title()}".rstrip("."), release


def file_name(version: str) -> str:
    return "{}.{}.nupkg".format(*_identity(version))


def _runtime(archive: Path, scratch: Path) -> dict[str, bytes]:
    """Return the files of one runtime's folder, from the archive of its C library."""
    shutil.unpack_archive(archive, scratch)
    (share,) = scratch.glob("*/share/onward")
    files = {f"licenses/{path.name}": path.read_bytes() for path in share.glob("licenses/*")}
    manifest = json.loads((share / "manifest.json").read_text())
    for binary in manifest["binaries"]:
        path = share / binary["path"]
        # .NET looks for a library by its name without a version.
        binary["path"] = "native/" + path.name.replace("libonnxruntime.so.1", "libonnxruntime.so")
        files[binary["path"]] = path.read_bytes()
    return files | {"manifest.json": json.dumps(manifest, indent=2).encode()}


def build(archives: dict[Platform, Path], version: str, path: Path) -> None:
    files = {}
    for platform, archive in archives.items():
        runtime = _runtime(archive, path.parent / platform.name)
        files |= {f"runtimes/{platform.dotnet_name}/{name}": x for name, x in runtime.items()}
        providers = json.loads(runtime["manifest.json"])["providers"]
    description = (
        "Onward's native libraries, for Microsoft.ML.OnnxRuntime.Managed. "
        "Reference this package in the place of Microsoft.ML.OnnxRuntime. "
        f"Providers: {', '.join(providers)}. "
        f"Runtimes: {', '.join(each.dotnet_name for each in archives)}."
    )
    name, release = _identity(version)
    text = SPECIFICATION.format(name=name, release=release, description=escape(description))
    files[f"{name}.nuspec"] = text.encode()
    override = '  <Override PartName="/{}" ContentType="application/octet-stream"/>\n'
    overrides = "".join(map(override.format, files))
    files["[Content_Types].xml"] = CONTENT_TYPES.format(overrides=overrides).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        for each, contents in files.items():
            package.writestr(each, contents)
