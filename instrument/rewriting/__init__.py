"""Gives code its probes: the rewriter, the import hook with its cache, and builds.

This file imports nothing, so that a program whose code is cached never loads the `bytecode` library.
"""
