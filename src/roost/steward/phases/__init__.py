"""What a step does besides running tasks: proposing rounds, keeping winners, and concluding."""
