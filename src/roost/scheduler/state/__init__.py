"""Where each step, task and runner stands."""
