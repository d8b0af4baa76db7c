"""A runner's end of the mailboxes, and the messages that pass through them."""
