"""Every message between the steward and its runners, and how messages travel. It ships to hosts."""
