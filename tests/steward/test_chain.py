from roost.steward.mail.chain import Chain


def test_runners_fetch_from_their_own_host_first_and_then_from_the_latest(tmp_path):
    chain, live = Chain(tmp_path / "chain"), {"a", "b", "c", "d"}
    for port, (runner, host) in enumerate({"a": "one", "gone": "one", "b": "two", "c": "three", "d": "one"}.items()):
        chain.note_relay(runner, host, [host, port])
    assert [chain.link(runner, live) for runner in ("a", "gone", "b")] == [[], [["one", 0]], [["one", 0]]]

    successor = Chain(tmp_path / "chain")
    assert successor.link("b", live) is None and successor.link("without a relay", live) is None
    assert successor.link("c", live) == [["two", 2], ["one", 0]]
    assert successor.link("d", live) == [["one", 0], ["three", 3], ["two", 2]]
