"""Telling from DAGMan's log why a user's DAG failed."""

from roost.backends.condor.user_dags import _errors_in

FATAL = [
    "Warning: default node log file /tmp/old/./two.dag.nodes.log is in /tmp",
    "ERROR: Warning is fatal error because of DAGMAN_USE_STRICT setting",
]


def test_a_warning_that_is_fatal_is_shown(tmp_path):
    lines = ["** condor_dagman STARTING UP", "Warning: failed to get attribute DAGNodeName", *FATAL, "Aborting DAG..."]
    log = tmp_path / "two.dag.dagman.out"
    log.write_text("".join(f"01/04/27 14:13:06 {line}\n" for line in lines))
    assert _errors_in(log) == FATAL
