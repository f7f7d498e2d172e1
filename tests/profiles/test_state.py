import os

import pytest

from harness.profiles import state
from harness.profiles.launch import copy_state, has_conversation
from sandbox.errors import StorageError
from sandbox.runtime import stage_owner
from tests.rig import write


def test_only_plain_files_are_copied_and_they_keep_their_times(tmp_path):
    write(tmp_path, {"host/secret": "s", "old/state/a/b.jsonl": "talk", "new/state/stale": "x"})
    source = tmp_path / "old/state"
    os.utime(source / "a/b.jsonl", (1000, 1000))
    (source / "file").symlink_to(tmp_path / "host/secret")
    (source / "folder").symlink_to(tmp_path / "host")
    os.mkfifo(source / "fifo")

    copy_state(tmp_path / "old", tmp_path / "new")

    target = tmp_path / "new/state"
    assert sorted(target.rglob("*")) == [target / "a", target / "a/b.jsonl"]
    assert (target / "a/b.jsonl").read_text() == "talk"
    assert (target / "a/b.jsonl").stat().st_mtime == 1000
    assert {path.stat().st_uid for path in (target, *target.rglob("*"))} == {stage_owner()[0]}


def test_links_and_empty_things_are_no_conversation(tmp_path):
    assert not has_conversation(tmp_path)
    write(tmp_path, {"other": "text", "state/a/empty": ""})
    (tmp_path / "state/link").symlink_to(tmp_path / "other")
    os.mkfifo(tmp_path / "state/fifo")
    assert not has_conversation(tmp_path)
    write(tmp_path, {"state/a/talk": "text"})
    assert has_conversation(tmp_path)


def test_a_huge_sparse_file_is_refused_before_it_is_read(tmp_path):
    write(tmp_path, {"old/state/huge": ""})
    os.truncate(tmp_path / "old/state/huge", state.MAX_BYTES + 1)
    with pytest.raises(StorageError, match="more than 2 GB"):
        copy_state(tmp_path / "old", tmp_path / "new")
