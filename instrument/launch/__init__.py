"""Runs a program under the profiler, and delivers its profile."""
