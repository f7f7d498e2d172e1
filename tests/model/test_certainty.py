"""The text protocol does what the model meant, or nothing."""

import json
import random

import pytest

from harness.model import Reply, json_in
from harness.model.protocol import instructions, parse
from harness.model.reply import ParsedCall
from tests.model.test_dialects import DIALECTS
from tests.model.test_protocol import ADD, FIXED, FIXED_ADD, PATH, changes, fence, read
from tests.model.toolbox import TOOLS

DRAFT = 'First:\n```bash\nrm notes.txt\n```\ndelete_file: a.js\n{"name": "run_tests"}\nNo.'
ANSWER = fence("ls\n", "bash")
LS = (ParsedCall("run_command", {"command": "ls"}),)
TAGS = [
    ("<think>", "</think>"),
    ("<thinking>\n", "\n</thinking>\n\n"),
    ("<Thought>", "</Thought>"),
    ("<reasoning>", "</reasoning>\n"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
]
YAML = "host: a\nport: 80\ndebug: false\n"


def edit(old, new, marks=("<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE")):
    return f"{marks[0]}\n{old}{marks[1]}\n{new}{marks[2]}\n"


@pytest.mark.parametrize(("start", "end"), TAGS)
def test_only_what_follows_reasoning_is_done(start, end):
    for opening in (start, ""):
        assert read(opening + DRAFT + end + ANSWER).calls == LS
        assert changes(opening + DRAFT + end + FIXED_ADD) == {PATH: FIXED}
    assert "never ended" in read(start + DRAFT).problem


@pytest.mark.parametrize(
    "text",
    [
        f"Sure.\n<think>{DRAFT}</think>\n{ANSWER}",
        f"{ANSWER}<think>{DRAFT}</think>",
        f"<think>a</think>{DRAFT}</think>{ANSWER}",
        f"<think>It strips `</think>`.\n{DRAFT}</think>{ANSWER}",
        f"<think>```python\nx = 1</think>{ANSWER}",
        f'{{"name": "read_file", oops\n<tool_call> maybe\n{DRAFT}\n</think>\n{ANSWER}',
        f"{ANSWER}That drops `<think>` and `</think>`.",
        fence("run_tests\n", "thinking") + ANSWER,
        f"<answer>{ANSWER.strip()}</answer><|im_end|>",
    ],
)
def test_reasoning_is_found_wherever_it_stands(text):
    assert read(text).calls == LS


@pytest.mark.parametrize(
    "text",
    [
        f"{DRAFT}\n```python\nx = 1\n</think>\n{ANSWER}",
        f"```bash\nrm notes.txt\n```</think>\n{ANSWER}",
        f"```bash\nrm notes.txt\n</think>\n```\n{ANSWER}",
        f"{ANSWER}Now the </think> tag is dropped.\nfinish: done",
    ],
)
def test_reasoning_with_no_clear_end_is_refused(text):
    assert "reasoning" in read(text).problem


def test_a_reply_that_was_cut_off_runs_no_command_since_it_may_be_all_reasoning():
    assert "cut off" in read(DRAFT + " Perhaps", cut_off=True).problem


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("t.py", 'END = "</think>"  # or </thinking>\n'),
        ("t.js", "const end = '</think>';\n"),
        ("t.md", "<think>\nA sample.\n</think>\n"),
    ],
)
def test_a_reasoning_tag_in_a_file_is_content(path, content):
    assert changes(fence(content, f"x path={path}".replace("x", path[2:], 1))) == {path: content}


def test_json_is_found_after_reasoning_that_was_never_opened():
    assert json_in('Maybe {"n": 2}.\n</think>\n{"n": 1}') == {"n": 1}
    assert json_in('{"n": "</think>"}') == {"n": "</think>"}


def test_the_instructions_can_be_echoed_beside_a_fix():
    assert changes(fence(FIXED_ADD) + instructions(TOOLS).split("run_tests\n")[1]) == {PATH: FIXED}


MARKS = [
    ("<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE"),
    ("------- SEARCH", "=======", "+++++++ REPLACE"),
    ("<<<< SEARCH", "====", ">>>> REPLACE"),
    ("  <<<<<<< SEARCH", "  =======", "  >>>>>>> REPLACE"),
    ("<<<<<<< search", "=======", ">>>>>>> replace"),
    ("<<<<<<< ORIGINAL", "=======", ">>>>>>> UPDATED"),
    ("<<<<<<< HEAD", "=======", ">>>>>>> fix"),
    ("<<<<<<<", "=======", ">>>>>>>"),
    ("", "=======", ""),
    ("SEARCH:", "REPLACE:", ""),
    ("# SEARCH", "# REPLACE", ""),
    ("--- old", "+++ new", ""),
    ("<search>", "</search>\n<replace>", "</replace>"),
    ("<old_str>", "</old_str>\n<new_str>", "</new_str>"),
]
DIFFS = [
    "-port: 80\n+port: 8080\n",
    " host: a\n- port: 80\n+ port: 8080\n debug: false\n",
    "@@\n-port: 80\n+port: 8080\n",
    "Index: c.yaml\n--- c.yaml\n+++ c.yaml\n@@ -2 +2 @@\n-port: 80\n+port: 8080\n",
    "*** Begin Patch\n*** Update File: c.yaml\n-port: 80\n+port: 8080\n*** End Patch\n",
    "*** 2 ****\n! port: 80\n--- 2 ----\n! port: 8080\n",
    "2c2\n< port: 80\n---\n> port: 8080\n",
]
CHANGES = [edit("port: 80\n", "port: 8080\n", marks) for marks in MARKS] + DIFFS


@pytest.mark.parametrize("body", CHANGES)
def test_an_edit_in_any_notation_is_made_or_refused(body):
    for text in ("c.yaml\n" + fence(body, "yaml"), fence(body, "yaml path=c.yaml")):
        if problem := read(text, focus={"c.yaml": YAML}).problem:
            assert any(hint in problem for hint in ("<<<<<<< SEARCH", "diff must", "as JSON"))
        else:
            assert changes(text, {"c.yaml": YAML}) == {"c.yaml": YAML.replace("80", "8080")}
        assert "write_file" not in [call.tool for call in read(text, focus={}).calls]


def test_dashes_and_pluses_mark_an_edit_too():
    assert changes(CHANGES[1], {"c.yaml": YAML}) == {"c.yaml": YAML.replace("80", "8080")}


@pytest.mark.parametrize(
    "text",
    [
        CHANGES[6],
        fence(CHANGES[6], "yaml"),
        DIFFS[4],
        edit("port: 80\n", "<<<<<<< HEAD\nport: 1\n"),
        edit("port: 80\n", "port: 1\n# ... rest unchanged\n"),
        "--- a/c.yaml\n+++ b/c.yaml\n@@\n-port: 80\n\n+port: 1\n",
        fence(f"sample: |\n  x\n{CHANGES[0]}end: 1\n", "yaml path=c.yaml"),
    ],
)
def test_an_edit_that_is_not_read_takes_the_finish_with_it(text):
    assert read(text + "finish: done", focus={"c.yaml": YAML}).calls == ()


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("n.rst", "Usage\n=======\n\n+---+\n| a |\n+---+\n"),
        ("n.md", "+++\ntitle = 1\n+++\n## Before\n+ a\n## After\n>>> quoted\n"),
        ("n.yaml", "---\nsearch:\n- a\nreplace:\n- b\n"),
        ("n.py", '"""Title\n=======\n\n>>> 1\n"""\n'),
        ("n.patch", DIFFS[3]),
    ],
)
def test_text_that_only_resembles_markers_is_written(path, content):
    assert changes(fence(content, f"text path={path}")) == {path: content}


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (ADD, "return a - b\n", "return a + b\n", FIXED_ADD),
        ("max = 1\nx = 1\n", "x = 1\n", "x = 2\n", "max = 1\nx = 2\n"),
        ("x = 1\nmax = 1", "x = 1\n", "", "max = 1"),
        ("a\nb", "b\n", "c\n", "a\nc"),
    ],
)
def test_search_text_is_whole_lines(before, old, new, after):
    assert changes("f.py\n" + edit(old, new), {"f.py": before}) == {"f.py": after}


@pytest.mark.parametrize(
    ("before", "old", "new", "words"),
    [
        (ADD, "return a - b\n", "total = a + b\nreturn total\n", "indentation"),
        (ADD, "return a - b\n", "", "indentation"),
        (ADD, "return a - b\n", "    return a + b\n", "indentation"),
        ("max = 1\n", "x = 1\n", "x = 2\n", "whole lines"),
        ("x\ny\nx\n", "x\n", "z\n", "line 1, and again at line 3"),
        ("x\nx\nx\n", "x\nx\n", "z\n", "more than once"),
    ],
)
def test_search_text_with_no_one_place_is_refused(before, old, new, words):
    assert words in read("f.py\n" + edit(old, new), focus={"f.py": before}).problem


def test_an_edit_of_a_file_that_was_not_shown_cannot_match_inside_a_line():
    def quoted(old, new):
        return read("README.md\n" + edit(old, new), focus={}).calls[0].args["old"]

    assert quoted("return a - b\n", "c = 1\nreturn c\n") not in ADD
    assert quoted("    return a - b\n", "    return a + b\n") in ADD
    assert quoted(ADD, FIXED_ADD) in ADD


def test_each_edit_sees_the_ones_before_and_its_own_file():
    body = "c.yaml\n" + edit("port: 80\n", "port: 1\n") + edit("port: 1\n", "port: 2\n")
    made = changes(fence(body + "new.yaml\n" + edit("", "a: 1\n"), ""), {"c.yaml": YAML})
    assert made == {"c.yaml": YAML.replace("80", "2"), "new.yaml": "a: 1\n"}


def test_a_fence_in_a_diffs_context_does_not_end_it():
    diff = "--- a/n.md\n+++ b/n.md\n@@\n-a\n+b\n ```\n-c\n+d\n ```\n"
    assert changes(fence(diff, "diff"), {"n.md": "a\n```\nc\n```\n"}) == {
        "n.md": "b\n```\nd\n```\n"
    }


INNER = "Run:\n```\ntool --help\n```\nThat is all.\n"


@pytest.mark.parametrize(
    ("info", "body"),
    [
        ("bash", f"cat > n.md <<'EOF'\n{INNER}EOF\n"),
        ("", f"cat <<-END >n.md\n{INNER}\tEND\n"),
        ("bash", f"cat <<A <<B\na\nA\n{INNER}B\n"),
        ("bash", f"echo '{INNER}' > n.md\n"),
        ("bash", f'python -c "\n{INNER}"\n'),
        ("bash path=n.sh", f"cat <<EOF\n{INNER}EOF\n"),
        ("python path=n.py", f"HELP = '''\n{INNER}'''\n"),
        ("rust path=n.rs", f'const A: &str = r#"\n{INNER}"#;\n'),
        ("md path=n.md", "Edit\n```\nconfig.yaml\n```\nand go.\n"),
    ],
)
def test_a_fence_in_the_content_needs_a_longer_one_around_it(info, body):
    assert "four backticks" in read(fence(body, info)).problem
    [call] = read(f"````{info}\n{body}````").calls
    assert body.strip() in [value.strip() for value in call.args.values()]


@pytest.mark.parametrize(
    "text", [fence("$ cat > n <<EOF\na\nEOF\n", "console"), "run_command: cat > n <<EOF\na\nEOF"]
)
def test_a_heredoc_that_lost_its_text_is_not_run(text):
    assert "heredoc" in read(text).problem


@pytest.mark.parametrize(
    "command", ["echo $((1 << 3))", "grep '<<EOF' a", "cat <<< a", "ls # it's <<EOF", "echo \\'"]
)
def test_shell_that_only_resembles_a_heredoc_is_run(command):
    assert read(fence(command + "\n", "sh") + fence("ls\n", "")).calls[0].args["command"] == command


def test_a_block_that_is_introduced_is_not_the_rest_of_the_one_before():
    parsed = read(fence("let a;\n", "js path=n.js") + "\nThen run:\n" + fence("npm test\n", ""))
    assert [call.tool for call in parsed.calls] == ["write_file", "run_command"]


LINES = [
    *("word", "", "  indented", "a = 1", "- item", "finish: done", "it's", "other.md", "Run:"),
    *("```\nls\n```", "```bash\nls\n```", "```\nother.md\n```", "  ```", "```", "~~~"),
    *("<think>", "</think>", "<tool_call>", "</parameter>", '{"name": "run_tests"}'),
]
PROSE = ["", "Here it is.\n", "Done:\n", fence("ls\n", "bash"), fence("ls\n", ""), "run_tests\n"]


def ways_to_send(path, content, pick):
    lines = content.splitlines(keepends=True)
    diff = f"--- /dev/null\n+++ b/{path}\n@@\n" + "".join(f"+{line}" for line in lines)
    for mark in ("```", "````"):
        yield f"{mark}text path={path}\n{content}{mark}\n"
        yield f"{path}\n{mark}\n{content}{mark}\n"
        yield f"{mark}bash\ncat > {path} <<'EOF'\n{content}EOF\n{mark}\n"
        yield f"{path}\n{mark}\n{edit('', content, pick.choice(MARKS[:8]))}{mark}\n"
        yield f"{mark}diff\n{diff}{mark}\n"
    yield pick.choice(list(DIALECTS.values()))("write_file", {"path": path, "content": content})


def test_no_reply_writes_anything_but_the_content_that_was_meant():
    pick, written = random.Random(3), 0
    for _ in range(400):
        path = pick.choice(["n.md", "n.txt", "n.yaml", "n.rb"])
        content = "\n".join(["top", *pick.choices(LINES, k=pick.randint(0, 5)), "end\n"])
        heredoc = f"cat > {path} <<'EOF'\n{content}EOF"
        start, end = pick.choice(TAGS)
        draft = "Or\n" + fence("a draft\n", f"text path={path}")
        thought = pick.choice(["", start + draft + end, draft + end])
        for way in ways_to_send(path, content, pick):
            text = f"{thought}{pick.choice(PROSE)}{way}\n{pick.choice(PROSE)}"
            for call in parse(Reply(text), TOOLS).calls:
                if call.tool == "run_command":
                    assert call.args["command"] in ("ls", heredoc), json.dumps(text)
                elif call.tool != "run_tests":
                    wanted = ParsedCall("write_file", {"path": path, "content": content})
                    assert call == wanted, json.dumps(text)
                    written += 1
    assert written > 1500  # refusing everything would be safe too


@pytest.mark.parametrize(
    "body",
    [
        "Search:\nport: 80\nReplace with:\nport: 8080\n",
        "# Before\nport: 80\n# After\nport: 8080\n",
        "OLD:\nport: 80\nNEW:\nport: 8080\n",
        edit("port: 80\n", "port: 8080\n", ("<<<", "===", ">>>")),
        "< port: 80\n---\n> port: 8080\n",
        "1: host: a\n2: port: 8080\n3: debug: false\n",
        "port: 8080\n",
    ],
)
def test_a_described_change_never_becomes_the_file(body):
    assert read(fence(body, "yaml path=a.yaml"), focus={"a.yaml": YAML}).problem


def test_a_file_may_gain_comments_that_read_like_labels():
    new = "host: a\n# Old port\nport: 80\n# New port\ntls: 443\ndebug: false\n"
    assert changes(fence(new, "yaml path=a.yaml"), {"a.yaml": YAML}) == {"a.yaml": new}


def test_a_diff_that_a_fence_cuts_short_is_refused():
    diff = "--- a/a.md\n+++ b/a.md\n@@\n-Old.\n+Run:\n```\n+tool\n```\n"
    assert "your diff ends" in read(fence(diff, "diff"), focus={"a.md": "Old.\n"}).problem
