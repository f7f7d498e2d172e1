import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.eventlog.outcome import Outcome
from harness.fix.job_report import JobReport
from harness.fix.junit import junit
from harness.fix.outputs import NAMES, Outputs
from harness.fix.summary import markdown
from harness.model.scripted import call, calls
from tests.fix.jobs import PATCH, fix, verify
from tests.rig import FIX, VERIFY, jevbox, sh, tree, write

HOSTILE = "EVIL\n```\n# EVIL @all <img src=EVIL> [EVIL](x)\n::error::EVIL ##[error]EVIL \x1b[2J"


def live(page):
    """What a renderer would not show as code."""
    return "\n".join(token.content for token in MarkdownIt().parse(page) if token.type != "fence")


def cases(xml):
    found = ElementTree.fromstring(xml).iter("testcase")
    return {case.get("name"): [remark.tag for remark in case] for case in found}


def test_every_format_is_written_and_untrusted_text_stays_text(project, tmp_path):
    test = f"from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5, {HOSTILE!r}\n"
    write(project, {"tests/test_calc.py": test})
    page, out = write(tmp_path, {"page.md": "earlier step"}) / "page.md", tmp_path / "out"
    script = [
        sh("sudo EVIL @all"),
        calls(
            FIX,
            call("write_file", path="EVIL.md", content=HOSTILE),
            call("finish", summary=HOSTILE),
        ),
    ]
    done = fix(project, script, "--output", out, env={"GITHUB_STEP_SUMMARY": str(page)})
    assert done.ending == (0, "verified")
    assert json.loads((out / "result.json").read_text("utf-8")) == done.json
    assert b"+    return a + b\n" in (out / "patch.diff").read_bytes()
    assert cases((out / "junit.xml").read_bytes()) == {"outcome": [], "test_add": []}

    summary = (out / "summary.md").read_text("utf-8")
    assert page.read_text("utf-8") == f"earlier step\n{summary}"
    headings = ["Cause", "In the model's words", "Patch", "Tests", "Fixed", "Refused", "Cost"]
    assert re.findall("(?m)^### (.*)", summary) == headings
    assert "| 1 failed | 1 passed |" in summary
    assert "# EVIL @all" in summary
    assert "EVIL" not in live(summary)
    for text in (summary, done.log, (out / "result.json").read_text("utf-8")):
        assert not re.search(r"(?m)^\s*::|##\[|\x1b", text)


def test_reports_in_the_workspace_are_no_part_of_any_later_run(project):
    out = project / "reports"
    wrong = PATCH.replace("a + b", "a * b")
    assert verify(project, wrong, "--output", out, "--", VERIFY).ending == (1, "failed")
    assert cases((out / "junit.xml").read_bytes()) == {"outcome": ["failure"]}
    assert b"a * b" in (out / "patch.diff").read_bytes()

    forge = call("write_file", path="reports/forged.json", content="{}")
    done = fix(project, [forge, FIX], "--", f"{VERIFY} && ! ls reports/result.json")
    assert (done.ending, done.json["changed_files"]) == ((0, "verified"), ["src/calc.py"])


def test_a_job_that_cannot_begin_replaces_the_last_reports_and_follows_no_link(tmp_path):
    out, bystander = tmp_path / "out", write(tmp_path, {"mine": "mine"}) / "mine"
    verify(tmp_path, "", "--output", out, "--", "true")
    (out / "patch.diff").write_text(PATCH)
    (out / "summary.md").unlink()
    (out / "summary.md").symlink_to(bystander)

    done = verify(tmp_path, PATCH, "--output", out, "--policy", "absent", "--", "true")
    assert done.ending == (2, "invalid")
    assert set(tree(out)) == {*NAMES, ".gitignore"}
    assert json.loads((out / "result.json").read_bytes()).items() >= done.json.items()
    assert cases((out / "junit.xml").read_bytes()) == {"outcome": ["error"]}
    assert ((out / "patch.diff").read_text(), bystander.read_text()) == ("", "mine")


@pytest.mark.parametrize("name", [".", "junit.xml"])
def test_the_output_folder_is_never_one_of_the_users(tmp_path, name):
    write(tmp_path, {"junit.xml": "mine"})
    done = verify(tmp_path, PATCH, "--output", tmp_path / name, "--", "true")
    assert (done.ending, tree(tmp_path)) == ((2, "invalid"), {"junit.xml": b"mine"})
    assert "--output" in done.json["reason"]


def test_verifying_an_earlier_jobs_patch_does_not_clear_it_away(tmp_path):
    out = tmp_path / "out"
    Outputs(out).write({"patch.diff": PATCH.encode()})
    done = jevbox("verify", out / "patch.diff", "--workspace", tmp_path, "--output", out, "true")
    assert (done.exit_code, (out / "patch.diff").read_text()) == (2, PATCH)
    assert "another folder" in done.stderr


PIECES = st.sampled_from(["`", "```", "~~~", "\n", "\r", " ", "EVIL", "<", "]]>", "\0", "\uffff"])


@given(st.lists(PIECES).map("".join))
@example("`" * 100_000 + "\nEVIL")
def test_no_text_leaves_its_block_or_breaks_the_xml(text):
    account = JobReport(Outcome.FAILED, text)
    assert "EVIL" not in live(markdown(account))
    assert "`" * 100 not in markdown(account)
    assert cases(junit(account).encode()) == {"outcome": ["failure"]}
