"""The profile file: its layout, its limits and its upgrades."""
