"""The steward's end of the mailboxes: what runners are told, and what is made of their answers."""
