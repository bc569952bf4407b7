"""Runs an old pyang, which would otherwise ask pip for its directory in a way that pip has dropped."""

import os
import runpy

os.environ["YANG_INSTALL"] = "."
runpy.run_path("site-packages/bin/pyang", run_name="__main__")
