"""What the pool's hosts can run, and how large a job should be."""
