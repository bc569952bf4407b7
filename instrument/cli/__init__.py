"""The command line. Commands are thin: they parse, call one thing, and print."""
