"""A step's own software on a host: its environment, and its container."""
