"""Follows a launched program's child processes, and recovers the counts of a run that was killed."""
