import re

from tests.support import ROOT


def test_a_folder_imports_only_from_those_listed_above_it():
    order = re.findall(r"^\| `(\w+)/`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(order) == {path.parent.name for path in ROOT.glob("armid/*/__init__.py")}
    for rank, folder in enumerate(order):
        for path in (ROOT / "armid" / folder).rglob("*.py"):
            imported = re.findall(r"^\s*(?:from|import) armid\.(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert not set(imported) & set(order[rank + 1 :]), path
