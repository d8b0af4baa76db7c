"""What becomes of tasks that end, are cut short, or can't start."""
