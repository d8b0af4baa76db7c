"""`for_each`: from a step's rows, as they come, to the tasks of the steps that take them."""
