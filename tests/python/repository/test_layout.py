"""The source's folders and modules depend on each other in one direction only."""

import ast
import collections
import graphlib
import re

from support.paths import ROOT


def test_no_cpp_folder_leads_back_to_itself():
    uses = collections.defaultdict(set)
    for path in [*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]:
        folder = path.parent.relative_to(ROOT / "src").as_posix()
        uses[folder] |= set(re.findall(r'#include "(.*)/', path.read_text())) - {folder}
    assert next(graphlib.TopologicalSorter(uses).static_order()) in ("base", "providers/cpu/simd")


def private_names(source):
    """Finds what a C++ file declares at the top level of its anonymous namespaces."""
    source = re.sub(r'(?s)R"\(.*?\)"', "", source)
    body = "".join(re.findall(r"(?ms)^namespace \{$(.*?)^\}  // namespace$", source))
    types = re.findall(r"(?m)^(?:struct|class|enum class) (\w+) [{=:f]", body)
    others = re.findall(
        r"(?m)^(?!using|namespace|template|static_assert)[a-zA-Z\[][^=({\n]* [&*]?(\w+)(?:\(| =)",
        body,
    )
    return {*types, *others}


def test_private_cpp_names_are_unique_within_their_namespace():
    """Several files are compiled as one, where a shared name would clash or become an overload."""
    owners = collections.defaultdict(set)
    for path in ROOT.glob("src/**/*.cpp"):
        source = path.read_text()
        namespace = re.search(r"(?m)^namespace (\S+) \{", source)
        layer = path.relative_to(ROOT / "src").parts[0]
        for name in private_names(source):
            one_of_two = re.sub(r"_(posix|windows)\.cpp$", ".cpp", str(path.relative_to(ROOT)))
            owners[layer, namespace and namespace[1], name].add(one_of_two)
    assert len(owners) > 1000
    assert {key: files for key, files in owners.items() if len(files) > 1} == {}


def imports_of(path, modules):
    """Includes the imports within functions, and those that only a type checker follows."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


def module_name(path):
    return ".".join(path.relative_to(ROOT / "python").with_suffix("").parts)


def test_no_python_module_leads_back_to_itself():
    paths = {
        module_name(path).removesuffix(".__init__"): path
        for pattern in ("*.py", "*.pyi")
        for path in (ROOT / "python/onward").rglob(pattern)
        # That folder holds the packages that stand in for onnxruntime's.
        if not module_name(path).startswith("onward.compat.site.")
    }
    uses = {name: {*imports_of(path, paths)} & paths.keys() for name, path in paths.items()}
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("onward._core") < order.index("onward._session") < order.index("onward")
