"""Draws what the analysis found: in a terminal, as an HTML page, and in other tools' formats."""
