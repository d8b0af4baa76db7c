"""A module for each command, with a `main` that returns the exit status. Only the wanted one is imported."""
