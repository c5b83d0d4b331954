import shutil
import subprocess

import pytest

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def typeset(folder, *, options="", environment=None):
    """Set every table in `folder` in a default article, and return the log. It may have no overfull box or bitmap font.

    `options` are those of the document class, and `environment` is a float to put the tables in.
    """
    tables = "".join(f"\\input{{{path.name}}}" for path in sorted(folder.glob("*.tex")))
    if environment:
        tables = f"\\begin{{{environment}}}{tables}\\end{{{environment}}}"
    preamble = f"\\documentclass[{options}]{{article}}\\usepackage{{array,longtable}}"
    ending = r"\typeout{Tables numbered: \thetable.}\end{document}"
    (folder / "paper.ltx").write_text(f"{preamble}\\begin{{document}}{tables}{ending}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.ltx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    log = (folder / "paper.log").read_text(errors="replace").replace("\n", "")
    assert done.returncode == 0, done.stdout
    for fault in ("Overfull", "Missing character", "pk>", "Float too large"):
        assert fault not in log
    assert "Tables numbered: 0." in log
    return log
