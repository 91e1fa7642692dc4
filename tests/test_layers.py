"""Imports point one way, from each stage of the compiler to the stages before it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "numstage"
LAYERS = [
    {"structs", "clock", "collector"},
    {"errors", "settings", "disk", "threads"},
    {"conversion", "graph"},
    {"ops", "overloads"},
    {"library"},
    {"staging"},
    {"rewrite"},
    {"transforms", "autodiff"},
    {"loops"},
    {"codegen"},
]  # `report` and the other modules at the top come last, and may import anything.
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}


def imports():
    """(place, importing part, imported name's components), also for imports inside functions."""
    for path in sorted(PACKAGE.rglob("*.py")):
        relative = path.relative_to(PACKAGE)
        package = ".".join(["numstage", *relative.parent.parts])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{module}.{alias.name}" for alias in node.names]
            else:
                continue
            for name in names:
                part = relative.parts[0].removesuffix(".py")
                yield f"{relative}:{node.lineno} imports {name}", part, name.split(".")


@pytest.fixture(scope="module")
def all_imports():
    found = list(imports())
    assert found
    return found


def may_import(part, other):
    if part == other or part not in RANK:
        return True
    is_allowed = part != "conversion" or other in LAYERS[0]
    return is_allowed and RANK.get(other, len(LAYERS)) < RANK[part]


def test_every_package_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= {
        *RANK,
        "report",
        "cuda",
        "export",
        "frameworks",
    }


def test_imports_point_to_earlier_stages(all_imports):
    assert not [
        place
        for place, part, (top, *rest) in all_imports
        if top == "numstage" and not may_import(part, rest[0] if rest else "__init__")
    ]


def test_only_codegen_imports_llvmlite(all_imports):
    assert {part for _, part, name in all_imports if name[0] == "llvmlite"} == {"codegen"}
