"""Outputs keep their dates, an edit to one is noticed, and nothing of the user's is deleted."""

import os

import pytest

import roost
from roost.store import integrity

FILE = """
    [vars]
    k = 1
    [steps.a]
    sweep.i = [1, 2]
    run = '@TALLY@; mkdir d; echo "$k$i" | tee d/f; ln -s f d/link; touch -d @1000000000 d/f d'
    columns = ["n"]
    outputs = ["d"]
"""


def test_outputs_keep_their_dates_through_an_undo(here):
    here.experiment(FILE)
    for k in "121":
        here.go("--set", f"k={k}")
        assert {(here.results / "a/i=1" / path).stat().st_mtime for path in ("d", "d/f")} == {1e9}


def edit_keeping_size_and_date(folder):
    (folder / "f").write_text("99\n")
    os.utime(folder / "f", (1e9, 1e9))


def turn_link(folder):
    (folder / "link").unlink()
    (folder / "link").symlink_to("./f")


@pytest.mark.parametrize("edit", [edit_keeping_size_and_date, turn_link])
@pytest.mark.parametrize("best", ["", "best.min = 'n'"])
def test_an_edited_output_is_retired_with_a_word_and_made_again(here, edit, best):
    here.experiment(FILE + best)
    here.go()
    here.tally(clear=True)
    folder = here.results / "a/i=1/d"
    edit(folder)
    edited = (folder / "f").read_text(), os.readlink(folder / "link")
    assert "1 would run" in here.roost("check", "exp.toml").stdout
    told = here.go().text
    assert here.tally() == ["1"] and ((folder / "f").read_text(), os.readlink(folder / "link")) == ("11\n", "f")
    [retired] = here.results.glob(".retired/a/i=1@*")
    assert f"had been edited, and were moved to .retired/a/{retired.name}" in told
    assert ((retired / "d/f").read_text(), os.readlink(retired / "d/link")) == edited
    assert "edited" not in here.go().text


def test_only_an_output_in_doubt_is_hashed_and_only_once(here, monkeypatch):
    here.experiment(FILE)
    here.go()
    hashed, file_digest = [], integrity.file_digest
    monkeypatch.setattr(integrity, "file_digest", lambda path: hashed.append(path) or file_digest(path))
    os.utime(here.results / "a/i=2/d/f")
    for _ in range(2):
        assert roost.load(here.folder / "exp.toml").run().ok
    assert hashed == [str(here.results / "a/i=2/d/f")] and here.tally() == ["1", "2"]


def test_a_users_file_in_an_output_folder_stays_there(here):
    here.experiment(FILE)
    here.go()
    mine = here.write("exp.results/a/i=1/d/notes", "mine")
    here.go("--set", "k=2")
    here.edit("outputs", "best.max = 'n'\noutputs")
    here.go()
    here.roost("clean", "exp.toml")
    assert list(mine.parent.iterdir()) == [mine] and here.tally() == ["1", "1", "2", "2"]


def test_a_file_in_an_outputs_way_is_set_aside(here):
    here.experiment(FILE)
    here.go("--limit", "1")
    here.write("exp.results/a/i=2/d/f", "mine")
    assert "were moved to .retired/a/displaced@" in here.go().text
    here.roost("clean", "exp.toml")
    assert [path.read_text() for path in here.results.glob(".retired/a/displaced@*/f")] == ["mine"]
    assert (here.results / "a/i=2/d/f").read_text() == "12\n"


def test_an_edited_output_is_named_even_if_its_task_was_to_run_anyway(here):
    here.experiment(FILE)
    here.go()
    here.write("exp.results/a/i=2/d/f", "mine")
    assert "the outputs of 1 task had been edited" in here.go("--set", "k=2").text


def test_tables_and_a_merged_file_that_were_only_copied_do_not_pass_for_edited(here):
    here.experiment(FILE + """merge = { file = "d/f", shell = 'cat "$@" > "$out"' }""")
    here.go()
    before = here.tree()
    here.command("sh", "-c", "cp -r exp.results copy && rm -r exp.results && mv copy exp.results")
    assert "moved" not in here.go().text
    assert here.tree() == before and here.tally() == ["1", "2"]
    assert not list(here.results.glob(".retired/a/*"))
