"""Bridges to other tools. Each imports its tool only when it is itself imported."""
