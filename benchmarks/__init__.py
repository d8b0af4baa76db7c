"""Time roost beside its peers, in the same run, and check every answer. See `python -m benchmarks --help`."""
