"""Getting a program running with probes: the import hook and its cache, and the launcher."""
