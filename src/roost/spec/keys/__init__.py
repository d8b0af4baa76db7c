"""What each key of an experiment file may hold."""
