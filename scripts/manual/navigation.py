"""The site's navigation, from the tables of the README's section "Manual"."""

import re
from collections.abc import Iterable

Groups = dict[str, dict[str, str]]  # by heading, each page's title by its path

_LINK_TO_PAGE = re.compile(r"\[([^]]+)\]\(([^)#]+\.md)\)")  # [title](path.md)


def groups(readme: str, pages: Iterable[str]) -> Groups:
    """Return the links in the tables' first column, under each `###` heading. Each of `pages` must be there, once."""
    after_heading = readme.partition("\n## Manual\n")[2]
    section = after_heading.partition("\n## ")[0]
    titles_by_heading: Groups = {}
    heading = "Manual"
    listed_paths = []
    for line in section.splitlines():
        if line.startswith("### "):
            heading = line.removeprefix("### ").strip()
        elif line.startswith("|"):
            first_column = line.split("|")[1]
            for title, path in _LINK_TO_PAGE.findall(first_column):
                titles_by_heading.setdefault(heading, {})[path] = title
                listed_paths.append(path)
    not_listed_once = [page for page in pages if listed_paths.count(page) != 1]
    if not_listed_once:
        raise SystemExit(f'README.md: the tables under "Manual" need exactly one row for {", ".join(not_listed_once)}.')
    return titles_by_heading


def toctrees(titles_by_heading: Groups) -> str:
    """Return a table of contents for each heading. They show only in the sidebar, since the README has its tables."""
    blocks = []
    for heading, titles in titles_by_heading.items():
        entries = "\n".join(f"{title} <{path}>" for path, title in titles.items())
        blocks.append(f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{entries}\n```\n")
    return "".join(blocks)
