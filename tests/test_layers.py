"""Imports run one way, as docs/architecture.md lists the layers."""

import ast
import graphlib

import pytest

from tests.data import ROOT

LAYERS = [
    {"__main__"},
    {"cli"},
    {"bench", "diagnosis"},
    {"scoring"},
    {"batch"},
    {"api"},
    {"comparison"},
    {"pipeline"},
    {"backend"},
    {"cpu", "cuda"},
    {"compute"},
    {"reports"},
    {"images"},
    {"method"},
    {"optimisation"},
    {"system"},
    {"errors", "_version"},
]
MODULES = sorted(
    path for path in (ROOT / "gpuseg").rglob("*.py") if path != ROOT / "gpuseg/__init__.py"
)


def depth(part):
    (index,) = [index for index, layer in enumerate(LAYERS) if part in layer]
    return index


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_module_imports_nothing_above_it(path):
    own = path.relative_to(ROOT / "gpuseg").parts[0].removesuffix(".py")
    for name in imports(path):
        package, _, rest = name.partition(".")
        assert package != "pycuda" or own == "cuda"
        if package == "gpuseg":
            other = rest.partition(".")[0] or "api"
            assert depth(other) >= depth(own), name
            assert {own, other} != {"cpu", "cuda"}, name


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_imports_form_a_cycle():
    """Those inside functions, and those for annotations alone, count too."""
    paths = {module_name(path): path for path in MODULES}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        for module, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(paths)
