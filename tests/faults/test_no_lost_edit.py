"""Any order of writes, outside edits, crashes, resumes and rollbacks, against a plain model."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from harness.runs import control
from harness.runs.run import ActiveRun
from harness.verify import landing
from sandbox.errors import Conflict
from tests.rig import outside, tree, write

PATHS = st.sampled_from(["a", "b", "sub/c"])


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.checkout = {"a": b"a", "b": b"b"}
        self.folder = write(tempfile.mkdtemp(), self.checkout)
        self.baseline, self.ours = dict(self.checkout), {}
        self.run = outside(self.folder, verify=None, backend="bwrap")
        self.run.run()
        self.history = []
        self.count = 0

    def fresh_content(self):
        self.count += 1
        return b"%d" % self.count

    def clashes(self):
        return {path for path in self.ours if self.checkout.get(path) != self.baseline.get(path)}

    @rule(path=PATHS)
    def write(self, path):
        content = self.fresh_content()
        self.run.execute("read_file", {"path": path})
        assert self.run.execute("write_file", {"path": path, "content": content.decode()}).ok
        self.ours[path] = content

    @rule(path=PATHS)
    def edit_outside(self, path):
        self.checkout[path] = self.fresh_content()
        write(self.folder, {path: self.checkout[path]})

    @rule(mid_command=st.booleans())
    def crash(self, mid_command):
        if mid_command:  # its effect reaches the stage and never the log
            self.run.context.box.run("echo lost > a")
        self.run.close()
        self.run = ActiveRun.open(self.run.id)
        self.run.run()

    @rule()
    def resume(self):
        clashes = self.clashes()
        self.run.resume()
        if self.run.run().outcome == "conflict":
            assert set(self.run.state.conflicts) == clashes
            self.run.resume()
            assert self.run.run().outcome is None
        self.ours = {path: data for path, data in self.ours.items() if path not in clashes}
        self.baseline = dict(self.checkout)

    @rule(data=st.data())
    def roll_back(self, data):
        seq, self.baseline, ours = data.draw(st.sampled_from(self.history))
        self.ours = dict(ours)
        control.roll_back(self.run.log, seq)
        self.resume()

    @invariant()
    def both_sides_hold_what_they_should(self):
        assert tree(self.folder) == self.checkout
        box = self.run.context.box
        assert {p: box.read_file(p).data for p in box.list_files()} == self.baseline | self.ours
        self.history.append((self.run.state.seq, self.baseline, dict(self.ours)))

    def teardown(self):
        with self.run:
            try:
                if self.ours:
                    landing.apply(self.run.log)
                assert not self.clashes()
                assert tree(self.folder) == self.checkout | self.ours
            except Conflict:
                assert self.clashes()
                assert tree(self.folder) == self.checkout
        shutil.rmtree(Path(self.folder))


def test_no_edit_is_ever_lost(bwrap):
    run_state_machine_as_test(Edits, settings=settings(max_examples=10, stateful_step_count=12))
