"""Sphinx's settings. `make docs` builds the site."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "aarray"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "reference_pages"]
html_theme = "furo"
html_title = "aarray"
html_show_copyright = html_copy_source = False

exclude_patterns = ["_site"]

default_role = "py:obj"  # So a name in backquotes links to its entry.
myst_heading_anchors = 3
napoleon_google_docstring = False
napoleon_use_rtype = False
autodoc_member_order = "alphabetical"
autodoc_typehints = "none"  # The docstrings give the types in words.
