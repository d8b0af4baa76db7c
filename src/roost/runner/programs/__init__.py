"""Small programs that share the runner's code, each started by itself."""
