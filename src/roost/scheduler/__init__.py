"""A run's decisions: `Scheduler.handle` takes an event and returns actions. Nothing here has a clock or does I/O."""
