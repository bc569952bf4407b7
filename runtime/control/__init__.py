"""The control channel: a process's socket, its background thread, and what it answers."""

#: Every message has this number, and each end refuses any other. Raise it when a message changes meaning.
PROTOCOL = 4
