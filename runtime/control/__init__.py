"""Reaching other processes: the control channel, its background thread, and workers."""
