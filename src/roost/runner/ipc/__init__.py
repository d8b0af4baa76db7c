"""What the supervisor shares with its workers: commands, the queue, each one's slot, and turnstile tickets."""
