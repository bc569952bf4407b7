"""Highlights some of the standard library's modules in a pool of four forked workers."""

import multiprocessing
import os
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer


def page_length(path):
    return len(highlight(path.read_text("utf-8"), PythonLexer(), HtmlFormatter()))


if __name__ == "__main__":
    paths = sorted(Path(os.__file__).parent.glob("[a-i]*.py"))
    with multiprocessing.get_context("fork").Pool(4) as pool:
        print(sum(pool.imap_unordered(page_length, paths)))
