"""`publish`: making a folder or a URL show a step's results."""
