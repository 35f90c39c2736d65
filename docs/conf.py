"""Build with: sphinx-build -W docs build/docs"""

import termweight

project = "termweight"
author = "the termweight developers"
copyright = f"2027, {author}"
release = termweight.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_typehints = "none"
# The docstrings of these link into scikit-learn's own manual.
autodoc_default_options = {
    "exclude-members": "get_metadata_routing, set_fit_request, set_output, "
    "set_partial_fit_request, set_score_request"
}
napoleon_use_ivar = True
html_theme_options = {"page_width": "1200px"}
