"""Freezing all that a task is given: files, earlier steps' results, and software."""
