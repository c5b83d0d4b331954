"""Sphinx's settings. Nothing here, or in the site that it makes, needs a network."""

import armid

project = "armid"
release = armid.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "manual.mathml"]

myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]  # as on GitHub
html_math_renderer = "mathml"
highlight_language = "text"
smartquotes_action = "D"  # dashes only, since a quotation mark may be code

default_role = "literal"  # a docstring's single backticks
autodoc_typehints = "none"  # the docstrings give shapes and units instead
napoleon_use_ivar = True
napoleon_use_rtype = False
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"armid {release}"
html_css_files = ["site.css"]
html_static_path = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_use_index = False
