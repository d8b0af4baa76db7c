"""Programs that are copied to where a contender runs, and started by its own Python. None may import the others.

A peer's driver reads `task.json` and writes `answers.json`, with the time at which it had the answers, so that
no peer is charged for shutting down.
"""
