"""Profiles the workers of a Dask cluster."""

from _aprof.integrations.dask import AprofPlugin, collect

__all__ = ["AprofPlugin", "collect"]
