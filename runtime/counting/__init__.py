"""Measuring this process: switching, windows, the readout, sampling and tracing."""
