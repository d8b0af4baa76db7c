"""Each way of doing a sweep: given the sweep and a place, it runs, checks its answers and returns its time."""
