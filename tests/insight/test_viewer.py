"""The page in a real browser, served by the real service or opened as a report."""

import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.report import Report
from harness.eventlog.store import Answer
from harness.insight.rivals import rival_key
from harness.model.scripted import ScriptedServer, call
from harness.runs.run import ActiveRun
from harness.serve.pool import Pool
from harness.serve.server import Server
from harness.task.loading import load_task
from tests.conftest import unavailable
from tests.insight.logs import HOSTILE, SYSTEM, agent_at_work, agent_log, flow_in_review
from tests.rig import FINISH, FIX, FIXED, events, jevbox, play, sh, spec, until

PATIENCE = 120_000  # ms; only tells "never" from "a busy machine"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
ASKING = {"shell": {"allowed_prefixes": ["*"], "ask": ["echo"]}}
SHOWN = HOSTILE.partition("\x1b")[0]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("Chromium is not installed")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=OFFLINE, timeout=PATIENCE)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or if text from a run was run as one."""
    page, errors = browser.new_page(), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert (errors, page.evaluate("window.ran")) == ([], None)
    page.close()


@pytest.fixture
def service():
    """Ask for it before `page`, so that the page stops polling before the port is freed."""
    listener = Server(Pool(open_store()), "secret")
    thread = threading.Thread(target=listener.run)
    thread.start()
    yield listener.url
    listener.stop()
    thread.join()


def open_report(page, run_id, folder):
    assert jevbox("report", run_id, "-o", folder / "out/run.html").exit_code == 0
    page.goto((folder / "out/run.html").as_uri())


def opened(page, text):
    """The body of the newest row with this text."""
    row = page.locator(".row", has=page.locator("> summary", has_text=text)).first
    row.locator("> summary").click()
    return row.locator("> .body")


def tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel")


def lit(page):
    return page.locator(".state.current text")


def test_a_real_run_is_rejected_approved_and_followed_to_its_end(service, page, project):
    script = [sh("echo first"), sh("echo '<script>window.ran=1</script>'"), FIX, FINISH]
    with ScriptedServer(script) as server:
        with ActiveRun.create(load_task(spec(project, server, permissions=ASKING))) as run:
            run.run()
        page.goto(f"{service}/#token=secret&run={run.id}")
        expect(lit(page)).to_have_text("WAITING")
        page.get_by_label("Reason").fill("Not that one.")
        page.get_by_role("button", name="Reject").click()
        expect(page.locator(".status")).to_contain_text("<script>window.ran=1</script>")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".pill")).to_have_text("verified")
    assert "Not that one." in events(run.id, ev.Acted)[0].output
    assert (project / "src/calc.py").read_text() == FIXED
    expect(lit(page)).to_have_text("FINISHED")
    expect(opened(page, "okrun_command echo").locator("pre").nth(1)).to_contain_text("<script>")
    turn = opened(page, "tokens")
    turn.get_by_text("The exact prompt").click()
    expect(turn).to_contain_text(server.requests[-1]["messages"][0]["content"])
    expect(tab(page, "Diff").locator(".added")).to_contain_text("return a + b")


def test_a_live_agents_edits_show_and_its_questions_are_answered(service, page, tmp_path):
    with agent_at_work() as run:
        store = run.log.store
        page.goto(f"{service}/#token=secret&run={run.id}")
        run.meter()
        run.edit(tmp_path, "a + b")
        expect(tab(page, "Diff").locator(".added")).to_contain_text("a + b")
        first = run.ask("one.example.org:443")
        page.get_by_role("button", name="Approve").click()
        assert until(lambda: store.take_answer(run.id)) == Answer(first.id, True)
        run.log.record(ev.Approved(first.id))
        second = run.ask("two.example.org:443")
        expect(page.locator(".status")).to_contain_text("two.example.org:443")
        page.get_by_label("Reason").fill("Not there.")
        page.get_by_role("button", name="Reject").click()
        assert until(lambda: store.take_answer(run.id)) == Answer(second.id, False, "Not there.")
    expect(page.locator(".pill")).to_have_text("not running")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    late = page.request.post(
        f"{service}/runs/{run.id}/approve", headers={"Authorization": "Bearer secret"}
    )
    assert "not waiting" in late.json()["detail"]


def test_rivals_open_side_by_side_and_stack_on_a_narrow_screen(service, page, tmp_path):
    with agent_at_work(key=rival_key("another task", "claude")):
        pass
    with agent_at_work(key=rival_key("task", "claude"), goal=HOSTILE) as claude:
        claude.meter()
        claude.edit(tmp_path, SHOWN)
        claude.stop("verified")
    with agent_at_work("codex", key=rival_key("task", "codex"), goal=HOSTILE) as codex:
        page.goto(f"{service}/#token=secret&run={codex.id}")
        expect(page.locator(".column .pill")).to_have_text(["verified", "running"])
        codex.edit(tmp_path, "b + a")
        expect(page.locator(".column .added")).to_contain_text([SHOWN, "b + a"])
    left, right = page.locator(".column").all()
    expect(left.locator(".figures")).to_contain_text("Turns1Tokens1,050Cost$0.25")
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    page.set_viewport_size({"width": 390, "height": 800})
    assert left.bounding_box()["x"] == right.bounding_box()["x"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name="codex").click()
    expect(page.get_by_role("link", name="Compare with 1 rival")).to_be_visible()


def test_a_live_run_is_followed_without_losing_what_the_reader_opened(service, page):
    with agent_log(goal=HOSTILE) as run:
        run.turn("first", output=HOSTILE)
        page.goto(f"{service}/#token=secret")
        page.get_by_role("link", name="sample").click()
        first = opened(page, "first")
        run.begin("second")
        run.log.record(ev.Printed("\x1b[1;32mcompiling\x1b[0m"))
        expect(lit(page)).to_have_text("ACTING")
        expect(page.locator(".tail")).to_have_text("compiling")
        expect(page.locator(".meters")).to_contain_text("of 2 min")
        run.end()
        expect(page.locator(".row[data-kind=acted]")).to_have_count(2)
        expect(first.get_by_text(SHOWN)).to_be_visible()
    expect(page.locator(".pill")).to_have_text("not running")
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator(".pill")).to_have_text("cancelled")
    assert "secret" not in page.url


def test_without_the_token_the_page_shows_nothing_and_says_why(service, page):
    with agent_log() as run:
        answer = page.goto(f"{service}/#run={run.id}")
    expect(page.get_by_role("alert")).to_contain_text("The token is missing or wrong")
    assert "Fix it" not in page.content()
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]


def test_an_instance_of_a_flow_is_drawn_and_takes_an_event(service, page):
    page.goto(f"{service}/#token=secret&run={flow_in_review()}")
    expect(lit(page)).to_have_text("REVIEW")
    judged = opened(page, "answeredrisk")
    judged.get_by_text("The exact prompt").click()
    expect(judged).to_contain_text("Risky?")
    page.get_by_role("button", name="Send approve").click()
    expect(lit(page)).to_have_text("CONFIRMED")


def test_a_report_holds_the_diff_at_every_event_and_fetches_nothing(page, project, tmp_path):
    notes = call("write_file", path="notes.txt", content=f"{SHOWN}\n")
    run_id = play(project, [FIX, notes, FINISH]).result.run_id
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_report(page, run_id, tmp_path)
    expect(tab(page, "Diff").locator(".added code")).to_have_text([f"+{SHOWN}", "+ return a + b"])
    tab(page, "Activity")
    opened(page, "edit_file").get_by_text("Show the diff at this event").click()
    expect(page.locator(".added code")).to_have_text(["+ return a + b"])
    page.get_by_role("button", name="Previous change").click()
    page.get_by_role("button", name="Previous change").click()
    expect(page.locator(".file")).to_have_count(0)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_hostile_text_stays_text_in_every_part_of_a_report(page, tmp_path):
    def tested(purpose, outcome):
        report = Report(HOSTILE, 1, tests={HOSTILE: outcome, "__proto__": "passed"})
        return ev.Tested(purpose, "", report, outcome == "passed")

    with agent_log(task_id=HOSTILE, goal="<!--<script>") as run:
        run.log.record(tested("baseline", "failed"), tested("verification", "passed"))
        run.log.record(ev.Decided(HOSTILE, "", float("nan"), ("not \u202ethis",), None))
        run.turn(HOSTILE, output=HOSTILE, text=HOSTILE)
    open_report(page, run.id, tmp_path)
    expect(page.locator("h1")).to_have_text(SHOWN + r"\u001b[2J")
    expect(tab(page, "Tests").locator(".test").nth(1)).to_contain_text("failedpassed" + SHOWN)
    expect(tab(page, "Decisions").locator("li")).to_have_text(r"not \u202ethis")
    for summary in tab(page, "Events").locator(".row > summary").element_handles():
        summary.dispatch_event("click")
    expect(page.locator(".row > .body > .part")).not_to_have_count(0)
    assert page.locator("script").count() == 2
    assert page.locator("img, fieldset").count() == 0
    # Even a slip in the page's own code could not make markup.
    slip = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    assert page.evaluate(slip) == "TypeError"


def test_a_long_run_is_listed_lazily_and_its_report_holds_each_message_once(page, tmp_path):
    with agent_log() as run:
        while run.log.state.seq < 5000:
            run.turn(f"command {run.log.state.usage.turns}.")
    open_report(page, run.id, tmp_path)
    assert (tmp_path / "out/run.html").read_text().count(SYSTEM["content"]) == 1
    expect(page.locator(".row").first).to_contain_text(f"command {run.log.state.usage.turns - 1}.")
    assert page.locator(".row").count() < 500
    for key in ("/", *"command 7.", "Escape", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".row[open]")).to_contain_text("7.")


def test_a_report_that_cannot_be_written_is_a_plain_error(tmp_path):
    done = jevbox("report", flow_in_review(), "-o", tmp_path)
    assert (done.exit_code, "Cannot write" in done.stderr) == (2, True)
