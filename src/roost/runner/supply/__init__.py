"""Getting inputs onto a host: its cache, and the relay between runners."""
