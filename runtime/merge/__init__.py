"""Adds up rows, profiles and processes."""
