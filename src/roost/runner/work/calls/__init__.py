"""`call` stages. Each runs in a fork of a server that holds only libraries, or with `reuse` in the worker."""
