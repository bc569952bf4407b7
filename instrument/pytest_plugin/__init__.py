"""What the pytest plugin does: budgets, baselines, leak checks and the summary of a suite."""
