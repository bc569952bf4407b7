extensions = ["sphinx.ext.autodoc", "sphinx.ext.viewcode"]
project = "click"
