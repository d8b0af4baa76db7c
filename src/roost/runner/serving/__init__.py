"""The supervisor's side of a step: its tasks, the workers that take turns at them, and their limits."""
