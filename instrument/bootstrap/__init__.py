"""Loads the profiler's modules apart from the program's imports and mocks."""
