"""The package's shape: what imports what, and what only the model may know."""

import ast
import functools
import graphlib
import re

import pytest

from armid.rig.registry import EFFECTS
from tests.support import ROOT


@functools.cache
def sources(root=ROOT):
    return {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
        for path in (root / "armid").rglob("*.py")
    }


def figure_imports(tree):
    """The one import against the order of the folders, which docs/architecture.md declares: that of a `plot` method."""
    methods = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "plot"]
    statements = [node for method in methods for node in method.body if isinstance(node, ast.ImportFrom)]
    return [node for node in statements if node.module == "armid.reporting.overviews"]


def imports(modules):
    """Every other import of a module, also those inside functions and under TYPE_CHECKING."""
    found = {name: set() for name in modules}
    for name, tree in modules.items():
        declared = figure_imports(tree)
        for node in ast.walk(tree):
            if node in declared:
                continue
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                paths = (f"{node.module}.{alias.name}" for alias in node.names)
                found[name] |= {path if path in modules else node.module for path in paths}
    for name, imported in found.items():  # Importing a module first runs the __init__ of each folder that it lies in.
        folders = {".".join(other.split(".")[:depth]) for other in imported for depth in range(2, other.count(".") + 1)}
        imported |= {folder for folder in folders if not f"{name}.".startswith(f"{folder}.")}
    return {name: imported & modules.keys() for name, imported in found.items()}


def imports_from_the_top(modules):
    return [
        name
        for name, tree in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module == "armid"
    ]


def test_there_is_no_import_circle_and_none_goes_through_the_top():
    graphlib.TopologicalSorter(imports(sources())).prepare()
    assert not imports_from_the_top(sources())


def test_no_module_of_armid_is_imported_by_a_string_which_would_hide_a_circle():
    for name, tree in sources().items():
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        by_string = [ast.unparse(call) for call in calls if ast.unparse(call.func).endswith("import_module")]
        assert not any("armid" in call for call in by_string), name


def test_a_hidden_circle_within_a_folder_would_be_found(tmp_path):
    (folder := tmp_path / "armid" / "results").mkdir(parents=True)
    (folder / "a.py").write_text("def late():\n    from armid.results import b")
    (folder / "b.py").write_text("from armid.results.a import late\nfrom armid import fit")
    assert imports_from_the_top(sources(tmp_path)) == ["armid.results.b"]
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports(sources(tmp_path))).prepare()


def test_a_folder_imports_only_from_those_listed_above_it():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    order = re.findall(r"^\| `(\w+)(?:/|\.py)`", page.partition("## The way")[0], re.MULTILINE)
    assert set(order) == {path.parent.name for path in ROOT.glob("armid/*/__init__.py")} | {"setup"}
    rank = {name: at for at, name in enumerate(order)}
    for name, own in imports(sources()).items():
        if name not in ("armid", "armid.__main__"):
            assert all(rank.get(other.split(".")[1], -1) <= rank.get(name.split(".")[1], -1) for other in own), name


def test_only_the_model_asks_for_the_space():
    for name, tree in sources().items():
        asks = any(isinstance(node, ast.Attribute) and node.attr == "space" for node in ast.walk(tree))
        assert asks == (name == "armid.model.settings"), name


def test_model_selection_knows_no_effect_by_name():
    names = {type(effect).__name__ for effect in EFFECTS}
    for effect in EFFECTS:
        names |= {effect.name, *effect.row_names, *(parameter.name for parameter in effect.parameters)}
    names -= {
        "geometry",
        "muscle",
        "gain",
        "handle_mass",
        "lag",
    }  # also tables, a matrix, a key of [sensor], a reflex's
    for name, tree in sources().items():
        if name.startswith("armid.estimation.selection"):
            words = {getattr(node, field, None) for node in ast.walk(tree) for field in ("id", "attr", "name")}
            words |= {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            assert not words & names, name


def test_every_file_that_the_architecture_names_exists():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = [path.as_posix() for folder in ("armid", "scripts", "tests") for path in (ROOT / folder).rglob("*.py*")]
    for name in re.findall(r"`([\w/]+\.pyi?)`", page):
        assert any(path.endswith(f"/{name}") for path in paths), name


def test_the_warning_codes_are_those_of_the_manual():
    raised = set()
    for tree in sources().values():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Notice" and node.args:
                raised.add(ast.literal_eval(node.args[0]))
    page = (ROOT / "docs" / "warnings.md").read_text(encoding="utf-8")
    entries = re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", page, re.MULTILINE | re.DOTALL)
    assert sorted(code for code, _ in entries) == sorted(raised)
    for code, entry in entries:
        assert re.findall(r"^- \*\*(\w+):\*\* \S", entry, re.MULTILINE) == ["Cause", "Effect", "Remedy"], code
