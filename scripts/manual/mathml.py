"""A Sphinx extension that turns the pages' LaTeX into MathML, which a browser typesets with no script and no network."""

import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

_LOGGER = logging.getLogger(__name__)

# Patterns in the converter's output, and what makes a browser set them as LaTeX would.
_TOUCH_UPS = {
    r"<mi>(cos|sin|tanh)</mi>": r'<mo lspace="0.17em" rspace="0.17em">\1</mo>',  # or cos q runs together
    r"<mover>": '<mover accent="true">',  # or a derivative's dots shrink to specks
    r"<mo>(&#x022A4;)</mo>": r"<mi>\1</mi>",  # a transpose is no operator, and takes no space
}


def _write_formula(translator: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    is_displayed = isinstance(node, nodes.math_block)
    mathml = convert(node.astext(), display="block" if is_displayed else "inline")
    if "\\" in mathml:  # The converter passes a command that it does not know through as text.
        _LOGGER.warning("unknown LaTeX command in %s", node.astext(), location=node)
    for pattern, replacement in _TOUCH_UPS.items():
        mathml = re.sub(pattern, replacement, mathml)
    translator.body.append(f'<div class="equation">{mathml}</div>' if is_displayed else mathml)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_write_formula, None), (_write_formula, None))
