"""`roost.map`: a Python function and its points, run as an experiment of one step."""
