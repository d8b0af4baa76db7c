"""Running an experiment on this machine."""
