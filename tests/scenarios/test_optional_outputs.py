def test_they_are_kept_if_present_and_reach_later_steps(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        run = '@TALLY@; touch log; if [ "$i" = 2 ]; then echo x > "extra$i"; fi'
        outputs = ["log"]
        optional_outputs = ["extra$i", "*.core"]

        [steps.b]
        for_each = "a"
        run = "ls a | wc -l"
        columns = ["files"]
    """)
    here.go()
    assert {name for name in here.tree() if name.count("/") == 2} == {"a/i=1/log", "a/i=2/log", "a/i=2/extra2"}
    assert here.column("b", "files") == ["1", "2"]
    here.go()
    assert here.tally() == ["1", "2"]
    here.edit('outputs = ["log"]', 'outputs = ["log", "extra$i"]')
    assert "it left no output 'extra1'" in here.go(expect=1).text
