"""The data of a profile, and nothing else."""
