"""The control channel: a process's socket, its background thread, and what it answers."""
