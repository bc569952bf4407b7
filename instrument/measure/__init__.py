"""Measures one call or statement, for `measure()`, `aprof bench` and the pytest plugin."""
