"""Deployment: pre-instrumented builds, and control of running processes from outside."""
