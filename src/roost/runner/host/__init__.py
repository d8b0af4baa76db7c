"""The machine as a runner finds it: its share, its processes and its folders. Nothing here knows of steps."""
