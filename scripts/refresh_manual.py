"""Runs the manual's worked pages, and puts what they print and draw into docs/. Excerpts and prose are left alone."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import matplotlib
from manual import arm_drawing
from manual.running import WORKED, pictures, run_page
from PIL import Image

COLOURS = 96  # enough for a line drawing, at a third of the size


def refresh(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for shown, printed in run_page(page):
            if "..." not in shown:
                tidy = "".join(line.rstrip() + "\n" for line in printed.splitlines())
                text = text.replace(f"```output\n{shown}```", f"```output\n{tidy}```", 1)
        for picture in pictures(page):
            drawn = Image.open(io.BytesIO(Path(picture.name).read_bytes())).convert("RGB")
            drawn.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3).save(picture, optimize=True)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    matplotlib.use("Agg")
    names = sys.argv[1:]  # of pages, such as reach.md
    if not names:
        arm_drawing.draw()
    for page in WORKED:
        if page.name in names or not names:
            refresh(page)
