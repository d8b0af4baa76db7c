"""Which runner gets which tasks."""
