import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.runner.serving.environment import THREAD_VARIABLES
from roost.spec.lint.shellscan import Script
from roost.spec.lint.steps import lint
from roost.spec.names import TASK_VARIABLES
from roost.spec.points.sweep import sweep_points

SWEEP = 'sweep.seed = [1]\nsweep.animal = ["cat", "red fox"]\nsweep.flags = ["-O2 -g"]\n'


@pytest.fixture
def warnings(folder):
    for name in ("fit.py", "sim", "lib/util.py", "data.txt", "t/calibration"):
        folder.write(name)

    def find(keys):
        spec, step = folder.step(keys.replace("HERE", str(folder.path)))
        return lint(spec, step, *sweep_points(spec, step, folder.results))

    return find


def script(command, keys=""):
    return f"run = '''{command}\n'''\n{keys}\n{SWEEP}"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ('echo "$sead"', "Did you mean 'seed'?"),
        ('echo "it\'s $(cat "${DATA}/x")"', "pass_env"),
        ("cat <<EOF\n'$missing'\nEOF", "$missing"),
        ('awk "{ print $NF }"', "$NF"),
        ("python3 fit.py", 'Add "fit.py" to inputs'),
        ("X=1 ./sim | sort", 'Add "sim" to inputs'),
        ("wc -l < data.txt", 'Add "data.txt" to inputs'),
        ("tool --name=$animal", 'split "red fox"'),
        ('x="$(tool ${animal})"', 'Write "$animal"'),
        ("tool HERE/t/calibration", "can't see changes"),
        ('tool --in=/data/run_"$seed".root', "/data/run_....root"),
    ],
)
def test_a_warning(warnings, command, words):
    (message,) = warnings(script(command))
    assert message.startswith("exp.toml:2: steps.a.run: ")
    assert words in message


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("awk '{ print $NF }' # $comment it's", ""),
        ('echo \\$a "\\$b" $1 "$@" $$ $? $RANDOM $HOME $ROOST_CPUS $OMP_NUM_THREADS $seed', ""),
        ('a=1; export b=2; read -r c d; for e in 1; do f=(1 2); echo $a $b $c $d $e "${f[@]}"; done', ""),
        ("for ((i = 0; i < 3; i++)); do echo $i $((i << 1)); done", ""),
        ('if out=$(ls); then echo "$out" "${DEBUG:-0}"; fi', ""),
        ("python3 - <<'EOF'\nprint('$x', \"fit.py\")\nEOF", ""),
        ("source env.sh; echo $whatever", ""),
        ("echo $A $B $c", 'env.A = "1"\npass_env = ["B"]\nsetup = "export c=1"'),
        ("echo $ROOTSYS", 'setup = "module load root"'),
        ('tool "$animal" $flags; x=$animal; [[ -n a && $animal == b ]]; cat <<< $animal', ""),
        ("case $animal in cat) y=1;; *) y=2;; esac; echo $y", ""),
        ("python3 ./fit.py; python3 lib/util.py; ./sim", 'inputs = ["*.py", "lib/", "HERE/sim"]'),
        ("gcc -o sim sim.c && ./sim", ""),
        ("make && ./sim", ""),
        ("echo 1 > data.txt; wc < data.txt", ""),
        ("/usr/bin/env sed '/a/d' /etc/hosts 2> /dev/null > /data/log.txt; cp x /data/x.txt; tool -o /data/y.txt", ""),
    ],
)
def test_no_false_alarm(warnings, command, keys):
    assert warnings(script(command, keys)) == []


def test_each_stage_is_judged_alone(warnings):
    (message,) = warnings('run = [\n"n=1",\n{ shell = "true", on_error = "echo $n $ROOST_EXIT_CODE" },\n]')
    assert message.startswith("exp.toml:4: steps.a.run[2].on_error: $n is set in an earlier stage")


def test_unknown_parameters_silence_only_what_they_might_explain(folder):
    spec, step = folder.step("dataset = 'd'\nfiles_per_task = 2\nrun = 'echo $later $file'")
    (message,) = lint(spec, step, None, [])
    assert 'Use "$@"' in message


def test_an_absolute_value_should_be_an_input(warnings):
    keys = 'sweep.f = { glob = "HERE/*.txt" }\n'
    assert 'List "$f" in inputs' in warnings(keys)[0]
    assert warnings(keys + 'inputs = ["$f"]') == []


@pytest.mark.parametrize(
    ("cells", "words"),
    [("1\n2\nn/a", '"n/a"'), ("TRUE\nFALSE", None), ("007\n1", None), ("1\n2\nNA", None)],
)
def test_cells_that_only_look_typed(folder, warnings, cells, words):
    folder.write("t.csv", f"x\n{cells}\n")
    found = warnings('table = "t.csv"\nrun = { call = "fit.py:f" }')
    assert [words in message for message in found] == ([True] if words else [])


def test_keys_that_probably_mean_something_else(warnings):
    assert "step's outputs" in warnings('sweep.outputs = ["a"]')[0]
    assert "'\"espresso\"'" in warnings('condor."+JobFlavour" = "espresso"')[0]


def test_the_runners_variables_are_known():
    assert TASK_VARIABLES.issuperset(THREAD_VARIABLES)


@given(
    st.lists(st.sampled_from([*"$(){}'\"`\\\n #<>&;=a", "<<a", "$((", "${a", "[[", "for "]), max_size=25).map("".join)
)
def test_any_text_can_be_scanned(text):
    assert all(name in text for name in Script(text).used)


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("wc -l <(zcat a.gz)", 1),
        ("while read x; do :; done < <(sort a)", 1),
        ("wc -l <(zcat a.gz); wait $!", 0),
        ("cat <(echo a) '<(b)'; (sort a)", 0),
    ],
)
def test_a_failure_that_bash_would_ignore(warnings, command, count):
    assert ["inside <(...)" in warning for warning in warnings(script(command))] == [True] * count


@pytest.mark.parametrize(
    ("command", "count"),
    [("seq\xa05", 1), ("seq\u30001 \u202f5", 1), ("echo '5\xa0kg' \"5\xa0kg\" # 5\xa0kg", 0)],
)
def test_a_space_that_bash_would_take_for_a_letter(warnings, command, count):
    assert ["non-breaking space" in warning for warning in warnings(script(command))] == [True] * count


@pytest.mark.parametrize(
    ("own", "count"), [('inputs = ["x"]', 1), ('inputs = ["x", "lib"]', 0), ("inputs = []", 0), ("", 0)]
)
def test_inputs_that_hide_the_defaults(folder, own, count):
    spec, step = folder.step(own, top='defaults.inputs = ["lib/util.py"]')
    assert ['won\'t have "lib/util.py"' in warning for warning in lint(spec, step, [], [])] == [True] * count


def test_a_run_prints_the_warnings_of_check(here):
    here.experiment("[steps.a]\nrun = 'cat <(false)'\n[steps.n]\nexperiment = 'inner.toml'\n")
    here.experiment("[steps.b]\nrun = 'cat <(true)'\n", "inner.toml")
    expected = here.roost("check", "exp.toml").stderr
    assert expected.count("warning: ") == 2
    assert here.go().stderr == here.roost("compile", "exp.toml").stderr == expected


def test_an_unknown_key_lists_every_choice(folder):
    refusal = folder.refusal(folder.step, "zzz = 1")
    assert "after, " in refusal and ", timeout" in refusal


def test_a_flood_of_one_kind_is_cut_short_and_hides_no_other(folder):
    unset = " ".join(f"$unset{i}" for i in range(500))
    spec, step = folder.step(f"run = 'echo {unset}; cat <(sort x)'")
    *first, more, other = lint(spec, step, [], [""])
    assert len(first) == 20
    assert "more warnings like those" in more
    assert "ignores a failure of sort" in other
