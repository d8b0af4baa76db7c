"""Inputs that are URLs, from a server on loopback or inside the pool."""

import os
import sys
from pathlib import Path

import pytest

from testpool.network import address
from tests import web
from tests.web import LOGIN, TOKEN

SECRETS = (LOGIN.partition(":")[2], TOKEN)
NO_PROXY = {"no_proxy": "*"}
# An imitation of the plug-in that sites install for osdf://.
PLUGIN = r"""
    #!/bin/bash
    [ "$1" != -classad ] || exec printf 'MultipleFileSupport = true\nSupportedMethods = "stash, osdf"\n'
    IFS='"' read -r _ url _ target _ < "$2"
    if [[ $url = *absent* ]]; then
        echo "[ TransferError = \"no object $url\"; TransferSuccess = false ]" > "$4"; exit 1
    fi
    echo 7 > "$target"; echo "[ TransferSuccess = true ]" > "$4"
"""


@pytest.fixture
def place(lab):
    """The host and port of a server."""
    lab.env.update(NO_PROXY)
    lab.write("web.py", Path(web.__file__).read_bytes())
    for name, number in {"tagged": 1, "dated": 20, "plain": 300, "tagged-1": 1000, "tagged-2": 2000}.items():
        lab.write(f"www/{name}", f"{number}\n")
    host = address("ap") if lab.pool else "127.0.0.1"
    process = lab.popen("python3" if lab.pool else sys.executable, "web.py", host, "www")
    return f"{host}:{int(process.stdout.readline())}"


def assert_no_secrets(lab, *texts):
    files = [path for path in lab.results.rglob("*") if path.is_file() and path.name != "snapshot.json"]
    for place, data in [*((path, path.read_bytes()) for path in files), *((text, text.encode()) for text in texts)]:
        assert not any(secret.encode() in data for secret in SECRETS), place


@pytest.mark.newest
def test_urls_are_fetched_and_known_by_what_their_server_says(lab, place):
    lab.experiment(f"""
        [steps.a]
        sweep.i = [1, 2]
        inputs = [
            "http://{LOGIN}@{place}/tagged", "http://{place}/dated?token={TOKEN}", "http://{place}/plain?token={TOKEN}",
            "http://{place}/tagged-$i?token={TOKEN}",
        ]
        setup = "[ -s tagged ]"
        run = '''@TALLY@; cat tagged* dated plain | awk '{{ n += $1 }} END {{ print n }}' | tee n; rm tagged'''
        columns = ["n"]
        merge = {{ file = "n", shell = 'cat dated "$@" > "$out"' }}
    """)
    checked = lab.roost("check", "exp.toml").text
    assert f"http://{place}/plain" in checked and "can't tell" in checked and "/dated" not in checked
    texts = [checked, lab.go().text]
    assert lab.column("a", "n") == ["1321", "2321"] and lab.tally(clear=True) == ["1", "2"]
    assert (lab.results / "a/n").read_text().split() == ["20", "1321", "2321"]
    if not lab.pool:
        lab.edit(f"dated?token={TOKEN}", f"dated?token={TOKEN}-renewed")
        lab.write("www/tagged-2", "3000\n")
        texts.append(lab.go().text)
        assert lab.column("a", "n") == ["1321", "3321"] and lab.tally(clear=True) == ["2"]
        os.utime(lab.write("www/dated", "40\n"), (1e9, 1e9))
        texts += [lab.roost("check", "exp.toml").text, lab.go().text]
        assert f"input http://{place}/dated" in texts[-2] and lab.column("a", "n") == ["1341", "3341"]
    texts += [lab.roost(verb, "exp.toml").text for verb in ("report", "history", "graph")]
    assert_no_secrets(lab, *texts)
    if lab.pool:
        agents = (lab.folder / "agents").read_text().splitlines()
        assert not all(agent.startswith("Python") for agent in agents), "HTCondor's plug-in fetched them"


@pytest.mark.parametrize("lab", ["here"], indirect=True)
def test_what_goes_wrong_with_a_url_is_said_without_its_secrets(lab, place):
    lab.write("condor/libexec/stash_plugin", PLUGIN, mode=0o755)
    lab.write("condor/bin/condor_config_val", f"#!/bin/sh\necho {lab.folder}/condor/libexec/stash_plugin", mode=0o755)
    texts = []
    for url, problem in {
        f"http://{LOGIN}@{place}/absent?token={TOKEN}": "404",
        f"http://{LOGIN}/x@{place}/tagged": "403",
        f"http://{LOGIN}@{place}/?token={TOKEN}": "names no file",
        f"http://ann:${SECRETS[0]}@{place}/tagged": "write $$",
    }.items():
        lab.experiment(f'[steps.a]\ninputs = ["{url}"]\nrun = "true"')
        texts.append(lab.roost("check", "exp.toml", expect=2).text)
        assert problem in texts[-1]
    lab.experiment(f"""
        [defaults]
        run = "cat data"
        columns = ["n"]
        [steps.served]
        inputs = ["osdf:///lab/data?authz={TOKEN}"]
        [steps.absent]
        inputs = ["stash:///absent/data?authz={TOKEN}"]
        [steps.unknown]
        inputs = ["nosuch://{LOGIN}@{place}/data"]
        [steps.edit]
        run = "echo 2 | tee {lab.folder}/www/tagged"
        [steps.changed]
        after = ["edit"]
        inputs = ["http://{LOGIN}@{place}/tagged"]
    """)
    text = lab.go(expect=1, env={"PATH": f"{lab.folder}/condor/bin:{Path(sys.executable).parent}:/usr/bin:/bin"}).text
    assert lab.column("served", "n") == ["7"]
    assert "stash_plugin says: no object stash:///absent/data" in text
    assert "no HTCondor plug-in for nosuch://" in text and "has changed since the run started" in text
    assert_no_secrets(lab, text, *texts)
