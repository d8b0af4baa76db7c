"""The steward takes a run from its plans to its results: a loop round the scheduler, and work in the background."""
