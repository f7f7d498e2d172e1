import json
import time

import pytest

from harness.batch.sources import Job, Unreadable, read
from harness.task.definition import Budget
from harness.task.loading import Flags
from tests.batch.tasks import lines_file
from tests.rig import until, write

A, B = ({"goal": goal, "workspace": "."} for goal in ("Fix a.", "Répare b 🙂"))


def jobs(*paths, **flags):
    return list(read(map(str, paths), Flags(**flags)))


def keys(*paths, **flags):
    return [job.key for job in jobs(*paths, **flags)]


def test_lines_as_editors_save_them_give_the_same_tasks(tmp_path):
    path = lines_file(tmp_path, A, B)
    clean = keys(path)
    text = f"\ufeff{json.dumps(A)} \r\n\r\n \t\r\n\ufeff{json.dumps(B, ensure_ascii=False)}"
    path.write_bytes(text.encode())
    assert keys(path) == clean
    assert [job.task.task_id for job in jobs(path)] == ["tasks:1", "tasks:4"]
    assert jobs(path)[0].task.workspace == str(tmp_path.resolve())


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"goal": ', "not valid JSON"),
        (b"[1]", "one object"),
        (b'{"goal": "a", "goal": "b"}', "duplicate key `goal`"),
        (b'{"gaol": "a"}', "did you mean `goal`"),
        (b'{"goal": "caf\xe9"}', "UTF-8"),
        (b'{"goal": "a", "workspace": "gone"}', "not a folder"),
        pytest.param(b"[" * 100_000, "", id="deep"),
        pytest.param(b"x" * (9 << 20), "limit", id="long"),
    ],
)
def test_a_bad_line_is_named_and_the_next_is_still_read(tmp_path, line, complaint):
    write(tmp_path, {"t.jsonl": line + b"\n" + json.dumps(A).encode()})
    bad, good = jobs(tmp_path / "t.jsonl")
    assert bad.source.endswith("t.jsonl:1")
    assert bad.source in bad.reason
    assert complaint in bad.reason
    assert good.source.endswith("t.jsonl:2")
    assert good.task.goal == A["goal"]


def test_a_damaged_line_does_not_hide_the_lines_after_it(tmp_path):
    found = jobs(lines_file(tmp_path, A, "\0" * 8, B))
    assert [type(each) for each in found] == [Job, Unreadable, Job]


def test_a_source_without_tasks_is_reported_once(tmp_path):
    write(tmp_path, {"empty.jsonl": "\n", "wide.jsonl": "{}\n{}\n".encode("utf-16"), "d/x.txt": ""})
    names = ["empty.jsonl", "wide.jsonl", "d", "gone.yaml", "gone.jsonl"]
    found = jobs(*(tmp_path / name for name in names))
    assert [type(each) for each in found] == [Unreadable] * len(names)
    assert all(name in each.reason for name, each in zip(names, found, strict=True))


def test_a_folder_gives_its_own_task_files_in_order(tmp_path):
    names = [
        "b.yml",
        "a.yaml",
        "c.jsonl",
        ".hidden.yaml",
        "notes.md",
        "repo/x.yaml",
        "d.json/y.yml",
    ]
    write(tmp_path, dict.fromkeys(names, json.dumps(A)))
    assert [job.task.task_id for job in jobs(tmp_path)] == ["a", "b", "c:1"]


def test_identical_lines_are_two_tasks_and_moving_lines_changes_no_task(tmp_path):
    before = keys(lines_file(tmp_path, A, A, B))
    assert len(set(before)) == 3
    assert set(keys(lines_file(tmp_path, "", B, A, A))) == set(before)


def test_a_task_is_its_words_workspace_and_label_but_not_its_model_or_budget(tmp_path):
    [key] = keys(lines_file(tmp_path, A))
    model = {"name": "other", "base_url": "http://127.0.0.1:1/v1"}
    assert keys(lines_file(tmp_path, A | {"model": model, "budget": {"turns": 9}})) == [key]
    path = lines_file(tmp_path, A)
    assert keys(path, model="m", budget=Budget(cost=9)) == [key]
    assert keys(path, label="again") != [key]
    assert keys(path, workspace=tmp_path.parent) != [key]
    assert keys(lines_file(tmp_path, A | {"verify": "true"})) != [key]


@pytest.mark.parametrize("changed", ["b.yaml", "rules.policy"])
def test_rules_that_were_written_while_the_batch_ran_are_not_obeyed(tmp_path, changed):
    files = {"a.yaml": json.dumps(A), "b.yaml": json.dumps(A | {"policy": "./rules.policy"})}
    files["rules.policy"] = "write: [src/**]"
    found = read([str(write(tmp_path, files))], Flags())
    assert isinstance(next(found), Job)
    began = time.time()  # the file system's clock may lag by a tick
    until(lambda: (write(tmp_path, {changed: files[changed]}) / changed).stat().st_ctime > began)
    assert f"{changed} changed after the batch began" in next(found).reason


def test_a_task_file_that_became_a_link_while_the_batch_ran_is_not_obeyed(tmp_path):
    write(tmp_path, dict.fromkeys(["a.yaml", "b.yaml", "old.txt"], json.dumps(A)))
    found, link = read([str(tmp_path)], Flags()), tmp_path / "b.yaml"
    assert isinstance(next(found), Job)
    began = time.time()

    def relinked():
        link.unlink()
        link.symlink_to("old.txt")
        return link.lstat().st_ctime > began

    until(relinked)
    assert "b.yaml changed after the batch began" in next(found).reason
