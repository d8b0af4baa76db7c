from roost.steward.mail.chain import Chains, Link

HOSTS = {"a": "one", "gone": "one", "b": "two", "c": "three", "d": "one", "e": "four"}


def peers(chains, runner, step="s"):
    addresses = chains.join(Link(step, runner, HOSTS[runner], (runner, 0)), "gone".__ne__)
    return [name for name, _ in addresses]


def test_runners_fetch_from_their_own_host_first_and_then_from_the_latest(tmp_path):
    chains = Chains(tmp_path / "chains")
    assert [peers(chains, runner) for runner in ("a", "gone", "b")] == [[], ["a"], ["a"]]

    successor = Chains(tmp_path / "chains")
    assert peers(successor, "c") == ["b", "a"]
    assert peers(successor, "d") == ["a", "c", "b"]
    assert peers(successor, "e") == ["c", "b", "d", "a"], "no host sends two copies"
    assert peers(successor, "b") == ["a"], "one that is told again never fetches from a later one"
    assert peers(successor, "b", "another step") == []


def test_software_that_two_steps_share_has_one_first_runner(tmp_path):
    def peers(runner, step, software="one"):
        link = Link(step, runner, HOSTS[runner], (runner, 0))
        return [name for name, _ in chains.join_with_software(link, software, bool)]

    chains = Chains(tmp_path / "chains")
    assert [peers("a", "s"), peers("b", "t"), peers("c", "t"), peers("e", "u", "other")] == [[], ["a"], ["b"], []]
    assert peers("c", "later") == [], "it has the software, and the others have none of this step's inputs"


def test_a_private_address_is_offered_only_at_its_own_site(tmp_path):
    links = [("10.0.0.1", "north"), ("8.0.0.1", "north"), ("10.0.0.2", "south"), ("10.0.0.3", "south")]
    for number, (address, site) in enumerate(links):
        offered = Chains(tmp_path / "chains").join(Link("s", str(number), f"host{number}", (address, 1), site), bool)
    assert offered == [("10.0.0.2", 1), ("8.0.0.1", 1)]
