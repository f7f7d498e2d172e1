import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox import Conflict, InputError, NeedsApproval, Refused, Sandbox, SandboxLost, Snapshot
from sandbox.environment import Environment
from sandbox.workspace import Store
from tests.containers import remove
from tests.workspace.trees import Link, policy, read_tree, snapshot_of, write_tree


def test_the_shell_rules_bind_run_but_not_run_trusted(box):
    with pytest.raises(Refused):
        box.run(["sudo", "true"])
    with pytest.raises(NeedsApproval):
        box.run("touch src/asked")
    assert box.snapshot == Snapshot()
    assert box.run("touch src/asked", approved=True).changed == ("src/asked",)
    assert box.run_trusted("touch src/asked").exit_code == 0


def test_a_command_takes_a_folder_input_and_variables(box):
    result = box.run(["bash", "-c", "pwd; cat; echo $A"], cwd="src", stdin=b"in\n", env={"A": "1"})
    assert result.stdout == "/workspace/src\nin\n1\n"


def test_secrets_and_the_real_git_folder_are_not_there(box):
    result = box.run_trusted(f"ls -A . src; git log --name-only; ls -A {box.workspace}")
    assert {".env", "old.log"}.isdisjoint(result.stdout.split())
    assert {".gitignore", "First"} <= set(result.stdout.split())


def test_git_works_inside_and_makes_sense_after_a_restore(box):
    assert box.run("git status --porcelain").stdout == ""
    box.run("echo 'print(2)' > src/app.py")
    edited = box.snapshot
    assert "+print(2)" in box.run("git diff").stdout
    assert box.run("git stash").changed == ("src/app.py",)
    assert box.snapshot == Snapshot()
    assert box.run("git stash pop && git commit -qam Mine && git fsck").exit_code == 0
    box.restore(edited)
    assert box.run("git status --porcelain; git log --format=%s").stdout == " M src/app.py\nFirst\n"


def test_a_fresh_sandbox_has_none_of_the_history(box):
    look = "git log --format=%s; ls .git/history"
    box.expect_fresh()
    with box.fresh() as fresh:
        assert fresh.run_trusted(look).stdout == "Baseline\n"
    assert box.run_trusted(look).stdout == "First\npack\n"


def test_the_inner_git_cannot_harm_the_stored_baseline(box):
    assert box.run_trusted("rm -rf .git/*").exit_code != 0
    box.restore(Snapshot())
    assert box.run("git show HEAD:src/app.py").stdout == "print(1)\n"


def test_restore_undoes_an_interrupted_command(box):
    text = "mkdir src/d && echo x >> src/app.py && echo ready && sleep 300"
    result = box.run(text, on_output=lambda _: box.interrupt())
    assert result.interrupted
    box.restore(Snapshot())
    assert box.run("mkdir src/d && cat src/app.py").stdout == "print(1)\n"


@pytest.mark.parametrize("ahead", [False, True])
def test_a_fresh_sandbox_has_the_snapshot_and_nothing_else(box, ahead):
    if ahead:
        box.expect_fresh()
    box.run("echo x | tee src/app.py cache/a src/a.log /tmp/left")
    with box.fresh() as other:
        assert other.run_trusted("cat src/app.py cache/a src/a.log /tmp/left").stdout == "x\n"
        other.run("touch src/theirs")
    assert list(box.rescan()) == ["src/app.py"]


def test_only_named_host_variables_pass_and_none_into_verification(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("NAMED", "yes")
    monkeypatch.setenv("UNNAMED", "no")
    with Sandbox(tmp_path, policy(env=["NAMED"]), backend=backend) as box, box.fresh() as other:
        assert box.run_trusted("echo $NAMED$UNNAMED").stdout == "yes\n"
        assert other.run_trusted("echo $NAMED$UNNAMED").stdout == "\n"


def test_changes_reach_the_checkout_only_by_apply_and_never_over_an_edit(backend, tmp_path):
    with Sandbox(write_tree(tmp_path, {"a": b"1", "b": b"1"}), backend=backend) as box:
        box.run("printf 2 | tee a b")
        write_tree(tmp_path, {"b": b"mine"})
        with pytest.raises(Conflict):
            box.apply()
    assert read_tree(tmp_path) == {"a": b"1", "b": b"mine"}
    write_tree(tmp_path, {"b": b"1"})
    box.apply()
    assert read_tree(tmp_path) == {"a": b"2", "b": b"2"}
    assert list((box.store.home / "stages").iterdir()) == []


def test_a_removed_container_is_replaced_on_the_same_snapshot(image, tmp_path):
    with Sandbox(tmp_path) as box:
        box.run("echo kept > a")
        with pytest.raises(SandboxLost):
            box.run("touch lost; echo go; sleep 300", on_output=lambda _: remove(box.run_id))
        assert not box.alive
        with pytest.raises(SandboxLost):
            box.read_file("a")
        box.restart()
        assert box.run("ls; git status --porcelain").stdout == "a\n?? a\n"


def test_a_run_resumes_from_ids_after_the_checkout_has_changed(backend, tmp_path):
    with Sandbox(write_tree(tmp_path, {"a": b"1"}), backend=backend) as box:
        box.run("printf 2 > b")
    write_tree(tmp_path, {"a": b"changed"})
    ids = {"baseline": box.baseline.id, "snapshot": box.snapshot.id}
    with Sandbox(tmp_path, backend=backend, **ids) as again:
        assert again.run("cat a b").stdout == "12"


def test_a_snapshot_cannot_turn_a_mount_point_into_a_link(backend, tmp_path):
    outside = write_tree(tmp_path / "outside", {"secret": b""})
    checkout = write_tree(tmp_path / "checkout", {"a": b""})
    with Sandbox(checkout, policy(write=["out/**"]), backend=backend) as box:
        box.restore(snapshot_of(box.store, {}, {"out": Link(str(outside))}))
        assert box.run_trusted("test -L out && ! test -e out/secret").exit_code == 0


def test_generated_files_are_scratch_and_never_cover_the_baseline(backend, tmp_path):
    checkout = write_tree(tmp_path / "checkout", {"pkg/a": b"real "})
    generated = write_tree(tmp_path / "made", {"pkg/a": b"stale ", "pkg/version": b"1.0"})
    environment = Environment(generated=generated, generated_paths=("pkg",))
    with Sandbox(checkout, backend=backend, environment=environment) as box:
        assert box.run("printf .1 >> pkg/version; touch pkg/a; chmod +x pkg/a").changed == (
            "pkg/a",
        )
        box.restore(Snapshot())
        assert box.run("cat pkg/a pkg/version").stdout == "real 1.0.1"


def test_close_from_another_thread_ends_the_running_command(backend, tmp_path):
    running = threading.Event()
    with Sandbox(tmp_path, backend=backend) as box, ThreadPoolExecutor(1) as pool:
        done = pool.submit(box.run, "echo go; sleep 300", on_output=lambda _: running.set())
        assert running.wait(60)
        box.close()
        assert done.result(60).interrupted
    assert list((box.store.home / "stages").iterdir()) == []
    with pytest.raises(SandboxLost, match="closed"):
        box.run("true")


def test_a_sandbox_closed_while_it_starts_runs_nothing(bwrap, tmp_path, monkeypatch):
    box, heard, capture = Sandbox(tmp_path, backend="bwrap"), [], Store.capture

    def close_first(*arguments):  # on the thread that fills the stage
        box.close()
        return capture(*arguments)

    monkeypatch.setattr(Store, "capture", close_first)
    with pytest.raises(SandboxLost, match="closed"):
        box.run("echo ran", on_output=heard.append)
    assert heard == []
    assert list((box.store.home / "stages").iterdir()) == []


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_forgotten_sandbox_leaves_a_stage_that_is_collected(bwrap, tmp_path):
    box = Sandbox(tmp_path, backend="bwrap").start()
    assert Store().collect([], []).stages == 0
    box._launched.channel.close()
    del box
    gc.collect()
    assert Store().collect([], []).stages == 1


def test_a_failed_start_leaves_no_stage(tmp_path, jev_home):
    with pytest.raises(InputError, match="not a folder"):
        Sandbox(tmp_path / "missing").start()
    with pytest.raises(InputError, match="setup"):
        Sandbox(tmp_path, backend="bwrap", setup=["true"]).start()
    assert list(jev_home.glob("stages/*")) == []
