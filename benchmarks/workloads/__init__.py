"""The contests against peers. Each module has `contests(size)`."""

# DAGMan scans every second, for everyone: HTCondor 25 doesn't let a user choose that.
STANDARD_SITE = {"hosts": 3, "cpus": 2, "rate": "1gbit", "config": "DAGMAN_USER_LOG_SCAN_INTERVAL = 1"}
SLOTS = 6
