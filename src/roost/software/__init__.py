"""A step's own software on the submit side: locking, building and keeping environments, and pulling images."""
