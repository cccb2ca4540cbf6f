"""Where the baseline is kept, and what can be said of it."""
