"""The places where runners run."""
