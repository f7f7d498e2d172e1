"""What the page is given, without a browser."""

from harness.eventlog import events as ev
from harness.insight.viewer.feed import Feed
from sandbox import Policy
from sandbox.workspace import Snapshot, Store, patch
from sandbox.workspace.snapshot import LINK, PLAIN, Content
from tests.insight.logs import agent_log
from tests.rig import write


def test_a_report_has_each_events_patch_and_compares_only_what_changed(tmp_path, monkeypatch):
    files = Store()
    baseline = files.capture(write(tmp_path, {"a": "0\n", "b": "0\n"}), Policy.default())
    one, two = (files.keep(Content(text, PLAIN)) for text in (b"1\n", b"@@ 2\n"))
    link = files.keep(Content(b"c", LINK))
    history = [
        {"b": one, "c": one},
        {"b": one, "c": two},
        {"a": link, "b": one, "c": two},
        {"a": None, "b": one, "c": two},
        {"a": None, "c": two},  # b is as it was
    ]
    with agent_log() as run:
        run.log.record(ev.Staged(baseline.id, ""))
        run.log.record(*(ev.Changed(files.save(Snapshot(changes))) for changes in history))
        feed, compared, render = Feed(run.log.store), [], patch.render

        def watched(before, after):
            before, after = dict(before), dict(after)
            compared.append("".join(sorted(before | after)))
            return render(before.items(), after.items())

        monkeypatch.setattr(patch, "render", watched)
        report = feed.report(run.log.run)
        assert compared == ["bc", "c", "a", "a", "ac"]
        for seq, pieces in report["patches"].items():
            assert "".join(report["pieces"][n] for n in pieces) == feed.patch(run.log.run, seq)
