"""Every way of running a shell stage must equal a fresh `bash -euo pipefail`."""

import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.runner.work.direct import direct_pipeline, expanded

ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/nowhere", "LANG": "C.UTF-8"}
# The shell takes over its process's children, so it gets a process of its own.
SERVER = """
import json, os, sys
from roost.runner.host import processes
from roost.runner.work import shell
from roost.runner.work.children import Children
from roost.runner.work.logs import Log
processes.adopt_orphans()
shell._QUICK_SECONDS = 60
requests = os.fdopen(os.dup(0))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
children = Children(lambda: False)
runner = shell.Shell(json.loads(sys.argv[1]), children)
for line in requests:
    logs = Log(), Log()
    code = runner.run(*json.loads(line), logs)
    children.drain(logs)
    print(json.dumps([code, logs[0].data.decode(errors="replace"), bool(logs[1].data)]), flush=True)
"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")

    def reset():
        for path in folder.iterdir():
            path.unlink()
        for name in ("a.txt", "b c.txt"):
            (folder / name).write_text("text\n")
        (folder / "link").symlink_to("/dev/stdout")
        (folder / "bare").write_text('echo "no shebang $1"')
        (folder / "bare").chmod(0o755)

    def files():
        """Bash words its complaints a little differently each way."""
        contents = {path.name: path.read_text() for path in folder.iterdir() if not path.is_symlink()}
        return {name: re.sub("bash: .*", "bash", text) for name, text in contents.items()}

    environment = {**ENVIRONMENT, "PWD": str(folder)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
    with subprocess.Popen([sys.executable, "-X", "utf8", "-c", SERVER, json.dumps(environment)], **pipes) as server:

        def compare(command, variables, arguments=()):
            words = ["bash", "-euo", "pipefail", "-c", "--", command, "bash", *arguments]
            reset()
            bash = subprocess.run(words, env={**environment, **variables}, cwd=folder, capture_output=True, input=b"")
            code = bash.returncode if bash.returncode >= 0 else 128 - bash.returncode
            left = files()
            for _ in range(2):  # the second run is by the warm bash
                reset()
                print(json.dumps([command, variables, arguments]), file=server.stdin, flush=True)
                found = json.loads(server.stdout.readline())
                printed = [
                    re.sub("bash: .*", "bash", text) for text in (found[1], bash.stdout.decode(errors="replace"))
                ]
                assert (found[0], printed[0], files()) == (code, printed[1], left)
                assert found[2] == bool(bash.stderr) or code > 128

        yield compare
        server.stdin.close()


values = st.text(" \t\n*?[]{}~$`\\'\"!#;|&()<>=-.,/aé0", max_size=6)
pieces = st.sampled_from(
    [
        *("$x", '"$x"', "${y}", '"${x}z"', '"$x$y"', "$xy", "$unset", "'$x'", '""', "''", "a", "-n", "=", "a=b", "%s"),
        *(
            "*",
            "~",
            "{a,b}",
            "\\ ",
            "#",
            "$1",
            '"$@"',
            "$#",
            "$PWD",
            "$HOME",
            "${x:-d}",
            "'a  b'",
            '"a\nb"',
            "!",
            '"!"',
            "é",
        ),
    ]
)
programs = st.sampled_from(
    ["/usr/bin/printf '<%s>'", "/bin/echo", "echo", "basename", "./bare", "./a.txt", "nothing", "$x"]
)
words = st.lists(st.lists(pieces, min_size=1, max_size=3).map("".join), max_size=4)
tails = st.sampled_from(
    ["", "", "", " | cat", " > /dev/null", "; false", " && exit 3", "\necho more", " 2>&1 | wc -l", " )"]
)


@settings(max_examples=400)
@given(programs, words, tails, values, values, st.lists(values, max_size=2))
def test_any_command_does_what_bash_does(both, program, arguments, tail, x, y, positional):
    both(" ".join([program, *arguments]) + tail, {"x": "q" + x if program == "$x" else x, "y": y}, positional)


@pytest.mark.parametrize(
    "command",
    [
        "printenv x HOME PWD",
        "env | grep -v '^_=' | sort",
        "cd /; pwd; leak=1; f() { :; }; umask 077",
        'echo "${leak-gone}"; umask; type f',
        "yes | head -n 1",
        "printenv SHLVL | cat",
        "printenv SHLVL 2>&1",
        "/bin/false | /bin/true",
        "sh -c 'exit 3' | sh -c 'exit 4' | cat",
        "sh -c 'kill -9 $$'",
        "ls /proc/self/fd",
        "false; echo unreachable",
        "f() { false; echo inside; }; f || echo outside",
        "cat <<END\n$x\nEND",
        "return 3",
        "exec /bin/echo replaced",
        "echo $0 $-",
        "echo $SHLVL; wait; jobs",
        "trap 'echo bye' EXIT; exit 4",
        "break; continue; echo on",
        "read -r line || echo empty",
    ],
)
def test_awkward_commands_do_what_bash_does(both, command):
    both(command, {"x": "1"})


def test_simple_commands_need_no_bash():
    first, second = direct_pipeline("""/bin/echo $i "a $j" 'b c' 2>/dev/null | cat >> "$i.txt" """, ENVIRONMENT)
    assert expanded(first.words, {"i": "1", "j": "x  y"}) == ["1", "a x  y", "b c"]
    assert expanded(first.words, {"i": "1 2", "j": ""}) is None
    assert second.path.endswith("/bin/cat") and [each.descriptor for each in second.redirections] == [1]


operators = st.sampled_from(["<", ">", ">>", "2>", "2>>", "1>", "<<<", "<>", ">|", "&>", "3>"])
files = st.sampled_from(
    ["a.txt", "new", '"$x"', "$x", "'b c.txt'", "/dev/null", "/dev/stderr", "no/such", ".", "link", "2", ""]
)
openings = st.tuples(operators, st.sampled_from(["", " "]), files).map("".join)
# Reading one's own output would never end.
redirections = openings.filter(lambda text: not re.match("<.*(stderr|link)", text)) | st.sampled_from(["2>&1", ">&2"])
members = st.tuples(
    st.sampled_from(["cat", "cat a.txt gone", "/bin/echo 2", "/bin/false", "wc -c", "./bare", "./a.txt", "nothing"]),
    st.lists(redirections, max_size=2).map(" ".join),
).map(" ".join)


@settings(max_examples=500)
@given(
    members,
    st.sampled_from(["", "", " | cat", " | cat > last", "| cat", " || cat", " |& cat", " |"]),
    st.sampled_from(["v", "v w", "*"]),
)
def test_pipes_and_files_are_what_bash_makes(both, first, rest, x):
    both(first + rest, {"x": x})


def test_a_kernel_without_pidfds_gives_the_same_results(tmp_path):
    command = [sys.executable, "-c", f"import os; del os.pidfd_open\n{SERVER}", json.dumps(ENVIRONMENT)]
    requests = "".join(json.dumps([each, {}, []]) + "\n" for each in ("sleep 0.02 | expr 1 + 1", "cat absent | cat"))
    printed = subprocess.run(command, input=requests, cwd=tmp_path, capture_output=True, text=True).stdout
    assert list(map(json.loads, printed.splitlines())) == [[0, "2\n", False], [1, "", True]]
