"""Turns what the C core counted, in memory or in a journal, into a Profile. It needs no core itself."""
