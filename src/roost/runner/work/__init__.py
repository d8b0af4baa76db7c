"""What happens inside a worker process: one task at a time, in a scratch folder."""
