"""What a profiled process needs. It imports only the standard library, and nothing from `instrument/`.

This package is private, and is installed as `_aprof.runtime`.
"""
