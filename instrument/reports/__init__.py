"""Terminal reports, and the pure transforms that every renderer shares."""
