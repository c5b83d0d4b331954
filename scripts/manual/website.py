"""Builds the site with Sphinx from a copy of the README and docs/. Any warning, such as a broken link, is an error."""

import shutil
import sys
import tempfile
from pathlib import Path

from environment import ROOT
from sphinx.cmd.build import build_main

from manual import interface, navigation

SITE = ROOT / "build" / "site"
REFERENCE = "docs/reference.md"
INTERFACE = "docs/python.rst"


def stage(folder: Path) -> None:
    """Put the site's sources in `folder`. The pages keep their places, so that their links work as in the repository."""
    shutil.copytree(ROOT / "docs", folder / "docs")
    shutil.copy(ROOT / "LICENSE", folder)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = sorted(page.relative_to(folder).as_posix() for page in folder.rglob("*.md"))
    groups = navigation.groups(readme, pages)
    for titles in groups.values():
        if REFERENCE in titles:
            titles[INTERFACE] = "Python interface"
    (folder / "index.md").write_text(readme + navigation.toctrees(groups), encoding="utf-8")
    reference = (ROOT / REFERENCE).read_text(encoding="utf-8")
    (folder / INTERFACE).write_text(interface.page(reference), encoding="utf-8")


def main() -> int:
    shutil.rmtree(SITE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "pages")
        stage(source)
        options = ["--quiet", "--fail-on-warning", "--conf-dir", Path(__file__).parent, "--doctree-dir", scratch]
        exit_code = build_main([str(word) for word in (*options, source, SITE)])
    print("The site has the faults above." if exit_code else f"The site is at {SITE / 'index.html'}")
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
