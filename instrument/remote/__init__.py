"""The client of the control channel, which controls and records running processes."""
