"""The steward: it takes one step from its plan to its verdict."""
