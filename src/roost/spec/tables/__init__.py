"""Tables as people and programs save them. What could be read two ways is an error that shows the key to add."""
