"""Opens the control channel of a process that did not opt in. docs/architecture.md says how."""
