"""A step's parameters, and the points that its keys give."""
