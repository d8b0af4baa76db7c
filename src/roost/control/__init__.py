"""Acting on a run: starting it, waiting for it, steering it, stopping it, and clearing up after it."""
