import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from core import InputError
from core.support import locks, outputs
from core.support.outputs import LEDGER, OutputGuard, staged_files, write_whole
from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stages():
    return set(Path().glob(".partial-*"))


def test_only_an_unchanged_file_that_can_be_made_again_is_replaced():
    for name in ("ours", "edited"):
        write_whole(name, "abc", replaceable=True)
    Path("edited").write_text("abd")
    write_whole("trained", "abc")
    Path("foreign").write_text("abc")
    OutputGuard().check("ours", "new/deep/file")
    for name in ("edited", "trained", "foreign"):
        with pytest.raises(InputError, match=f"{name}: exists.*--overwrite"):
            OutputGuard().check(name)
        OutputGuard(overwrite=True).check(name)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_replaced_under_any_name(link):
    write_whole("model", "abc", replaceable=True)
    link("model", "other")
    with pytest.raises(InputError, match="also an input"):
        OutputGuard(["model", None, "gone"], overwrite=True).check("other")


def test_a_moved_folder_is_still_ours_at_any_depth():
    with staged_files("export", replaceable=True) as stage:
        (stage / "variables").mkdir(parents=True)
        (stage / "variables/data").write_text("abc")
    Path("export").rename("moved")
    OutputGuard().check("moved/variables/data")
    assert not OutputGuard().is_ours("moved/variables")


def test_a_failure_leaves_the_earlier_file_and_nothing_else():
    write_whole("a", "old", replaceable=True)
    with pytest.raises(KeyboardInterrupt), staged_files("a", replaceable=True) as stage:
        stage.write_text("new")
        raise KeyboardInterrupt
    assert sorted(os.listdir()) == [LEDGER, "a"] and OutputGuard().is_ours("a")
    assert Path("a").read_text() == "old"


def test_a_damaged_ledger_costs_only_its_damaged_lines():
    write_whole("a", "1", replaceable=True)
    with open(LEDGER, "ab") as ledger:
        ledger.write(b'\n7\n[[], 1]\n\xff\x00\n["cut", "3-')
    write_whole("b", "2", replaceable=True)
    OutputGuard().check("a", "b")


def test_the_ledger_does_not_grow_with_reruns_or_with_files_that_are_gone():
    sizes = []
    for run in range(40):
        for name in (*"abcdefghi", f"{run:02}"):
            write_whole(name, f"{run:02}", replaceable=True)
        os.remove(f"{run:02}")
        sizes.append(os.path.getsize(LEDGER))
    assert max(sizes) <= 4 * sizes[0]
    OutputGuard().check(*"abcdefghi")


def test_writers_that_share_a_folder_lose_nothing():
    def write(name):
        for run in range(40):
            write_whole(name, str(run), replaceable=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    OutputGuard().check(*"abcd")
    assert not stages() and {Path(name).read_text() for name in "abcd"} == {"39"}


def test_a_writer_leaves_a_stage_whose_lock_was_replaced(monkeypatch):
    locked = []

    def replace_the_first(held, wait=False):
        if not locked:
            os.unlink(held.name)
            Path(held.name).touch()
        locked.append(Path(held.name).parent)

    monkeypatch.setattr("core.support.outputs.try_lock", replace_the_first)
    write_whole("a", "text")
    assert len(set(locked)) == 2 and Path("a").read_text() == "text"


def test_a_file_system_without_steady_inode_numbers_is_written_to(monkeypatch):
    monkeypatch.setattr("core.support.outputs._is_in_place", lambda held: False)
    write_whole("a", "text")
    assert Path("a").read_text() == "text" and not stages()


def test_a_stage_is_cleared_once_its_process_is_dead():
    script = (
        "from core.support.outputs import staged_files\n"
        "with staged_files('big') as stage: stage.write_text('half'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes) as process:
        process.stdout.readline()
        write_whole("other", "abc")
        (stage,) = stages()
        assert (stage / "big").read_text() == "half"
        process.kill()
    write_whole("other", "abc")
    assert os.listdir() == ["other"]


def test_only_stages_are_cleared_and_only_where_locks_can_tell(monkeypatch):
    for name in (".partial-ab_45678", ".partial-notes", "mine"):
        Path(name).mkdir()
    Path(".partial-12345678").symlink_to("mine")
    monkeypatch.setattr(outputs, "try_lock", lambda file, wait=False: None)
    write_whole("a", "")
    assert len(stages()) == 3
    monkeypatch.setattr(outputs, "try_lock", locks.try_lock)
    write_whole("a", "")
    assert stages() == {Path(".partial-notes"), Path(".partial-12345678")}
    assert not os.listdir("mine")
