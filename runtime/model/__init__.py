"""A profile, its parts, its file and its sums. Nothing here needs the C core."""
