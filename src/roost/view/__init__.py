"""Looking at a run, which changes nothing: its status and its logs."""
