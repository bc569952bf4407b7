"""Selects, groups, compares and judges profiles. It returns data, and draws nothing."""
