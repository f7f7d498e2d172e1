import random
import time

import pytest

from harness.model import Reply, ToolCall, json_in
from harness.model.protocol import instructions, parse
from harness.model.reply import ParsedCall
from tests.model.toolbox import TOOLS

ADD = "def add(a, b):\n    return a - b\n"
FIXED_ADD = ADD.replace("-", "+")
CALC = f'''"""Sums."""

import math

RATE = 2


{ADD}

class Circle:
    def __init__(self, r):
        self.r = r

    @property
    def area(self):
        return math.pi * self.r
'''
FIXED = CALC.replace(ADD, FIXED_ADD)
PATH = "src/calc.py"
JS = "function a() {\n  return 1;\n}\nfunction b() {\n  return 2;\n}\n"
FOCUS = {
    PATH: CALC,
    "tests/test_calc.py": "def test_add():\n    assert add(1, 2) == 3\n",
    "a.js": JS,
}
USAGE = "from calc import add\nprint(add(1, 2))\n"
EDIT = "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n"
DIFF = f"--- a/{PATH}\n+++ b/{PATH}\n@@ -1,2 +1,2 @@\n def add(a, b):\n"
DIFF += "-    return a - b\n+    return a + b\n"
READ = '{"name": "read_file", "arguments": {"path": "a.py"}}'


def fence(body, info="python"):
    return f"```{info}\n{body}```\n"


def read(text, cut_off=False, focus=FOCUS):
    return parse(Reply(text, cut_off=cut_off), TOOLS, files=[*focus, "README.md"], focus=focus)


def changes(text, focus=FOCUS, **options):
    """The files that a reply changes, after all of its calls."""
    parsed = read(text, focus=focus, **options)
    assert parsed.problem is None
    files = dict(focus)
    for call in parsed.calls:
        path = call.args["path"]
        if call.tool == "write_file":
            files[path] = call.args["content"]
        else:
            assert files[path].count(call.args["old"]) == 1
            files[path] = files[path].replace(call.args["old"], call.args["new"])
    return {path: text for path, text in files.items() if text != focus.get(path)}


FIXES = {
    "a function with no fence": FIXED_ADD,
    "a function with only a closing fence": FIXED_ADD + "```",
    "path attribute": fence(FIXED, f"python path={PATH}"),
    "path on the fence": fence(FIXED, PATH),
    "path after a colon": fence(FIXED, f"python:./{PATH}"),
    "path on the line before": f"**`{PATH}`**:\n\n" + fence(FIXED, ""),
    "path in a comment": fence(f"# {PATH}\n{FIXED}"),
    "file name without its folder": "calc.py\n" + fence(FIXED),
    "unnamed": "Here is the fix:\n" + fence(FIXED),
    "CRLF": fence(FIXED).replace("\n", "\r\n"),
    "in a list": "1. Do this:\n" + "".join(f"   {line}" for line in fence(FIXED).splitlines(True)),
    "one function": fence(FIXED_ADD),
    "one function, named": fence(FIXED_ADD, f"python path={PATH}"),
    "function and demo": fence(f"{FIXED_ADD}\nresult = add(1, 2)\nprint(result)\n"),
    "file and demo": fence(FIXED + USAGE),
    "old then new": fence(CALC) + "should be\n" + fence(FIXED),
    "new then old": fence(FIXED_ADD) + "It was:\n" + fence(ADD),
    "old misquoted": "The buggy code:\n"
    + fence("def add(x, y):\n    return x - y\n")
    + fence(FIXED_ADD),
    "old and new in one block": fence(f"# before\n{ADD}\n# after\n{FIXED_ADD}"),
    "usage and output": fence(FIXED)
    + "Use it:\n"
    + fence(USAGE)
    + "Output:\n"
    + fence("3\n", "bash"),
    "usage that repeats the fix": fence(FIXED_ADD) + fence(FIXED_ADD + "print(add(1, 2))\n"),
    "tests quoted": fence(FOCUS["tests/test_calc.py"]) + fence(FIXED),
    "output that looks like markup": fence(FIXED_ADD)
    + fence("[Node(value=1)]\n", "")
    + "It prints <function add at 0x1>\n"
    + fence("=======\n+ 1\n", ""),
    "a stray fence at the end": fence(FIXED_ADD) + "That is all.\n```",
    "rambling": fence(FIXED_ADD) * 200,
    "a draft in thoughts": f"<think>{fence(ADD.replace('-', '*'))}</think>\n{fence(FIXED)}",
    "search and replace": f"{PATH}\n" + fence(EDIT),
    "search and replace, path inside": fence(f"{PATH}\n{EDIT}", ""),
    "search and replace, bare": EDIT,
    "diff": fence(f"diff --git a/{PATH} b/{PATH}\nindex 1..2\n{DIFF}", "diff"),
    "diff, bare": f"Apply:\n{DIFF}\nThat is all.",
    "diff, no header": fence("-    return a - b\n+    return a + b\n", "diff"),
}


@pytest.mark.parametrize("way", FIXES)
def test_every_way_to_send_a_fix_gives_the_same_file(way):
    assert changes(FIXES[way]) == {PATH: FIXED}


def test_a_whole_file_is_a_write_and_a_part_is_an_edit():
    assert [read(fence(code)).calls[0].tool for code in (FIXED, FIXED_ADD)] == [
        "write_file",
        "edit_file",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "def area(self):\n    return math.pi * self.r**2\n",
        "    @property\n    def area(self):\n        return math.pi * self.r**2\n",
        "class Circle:\n    def area(self):\n        return math.pi * self.r**2\n",
    ],
)
def test_a_method_goes_back_into_its_class(code):
    assert changes(fence(code)) == {PATH: CALC.replace("* self.r\n", "* self.r**2\n")}


def test_a_part_brings_the_imports_and_definitions_that_it_needs():
    code = (
        "def _sum(v):\n    return operator.add(*v)\n\n\ndef add(a, b):\n    return _sum((a, b))\n"
    )
    wanted = CALC.replace(ADD, code).replace("import math\n", "import math\nimport operator\n")
    assert changes(fence(f"import operator\nimport os\n{code}")) == {PATH: wanted}


def test_parts_in_separate_blocks_are_combined():
    assert changes(fence("RATE = 3\n") + fence(FIXED_ADD)) == {PATH: FIXED.replace("= 2", "= 3")}


def test_imports_that_the_model_left_out_are_kept():
    old = "import math\n\n\ndef f(x):\n    return math.ceil(x)\n"
    new = changes(fence("def f(x):\n    return math.floor(x)\n"), focus={"f.py": old})
    assert new == {"f.py": old.replace("ceil", "floor")}


def test_one_constant_does_not_replace_a_file_of_them():
    assert changes(fence("B = 5\n"), focus={"c.py": "A = 1\nB = 2\n"}) == {"c.py": "A = 1\nB = 5\n"}


def test_most_of_a_file_does_not_replace_it():
    lines = [f"key{n}: {n}\n" for n in range(10)]
    assert (
        "only a part"
        in read(fence("".join(lines[:8]), "yaml"), focus={"c.yaml": "".join(lines)}).problem
    )


def test_other_languages_are_taken_whole():
    assert changes(fence(JS.replace("1", "3"), "js")) == {"a.js": JS.replace("1", "3")}


@pytest.mark.parametrize(
    ("mark", "inner"), [("````", "```"), ("```", "```bash"), ("~~~", "```"), ("```", "```json")]
)
def test_fences_nest(mark, inner):
    body = f"# Use\n{inner}\nrm -r build\n```\nfinish: no\n"
    assert changes(f"{mark}markdown path=README.md\n{body}{mark}") == {"README.md": body}


@pytest.mark.parametrize(
    ("text", "path", "content"),
    [
        (fence("echo hi\n", "bash path=run.sh"), "run.sh", "echo hi\n"),
        ("run.sh\n" + fence("#!/bin/sh\nls\n", "sh"), "run.sh", "#!/bin/sh\nls\n"),
        (fence("pytest\n", 'text path="my deps.txt"'), "my deps.txt", "pytest\n"),
        (
            "package.json\n" + fence('{"name": "search"}\n', "json"),
            "package.json",
            '{"name": "search"}\n',
        ),
        ("Create `новый.py`:\n" + fence("X = 1\n"), "новый.py", "X = 1\n"),
        (fence("--- /dev/null\n+++ b/n.py\n@@\n+X\n\\ No newline\n", "diff"), "n.py", "X"),
    ],
)
def test_new_files_are_made_when_named(text, path, content):
    assert changes(text) == {path: content}


@pytest.mark.parametrize(
    "text",
    [
        fence("pytest -q\n", "bash"),
        fence("pytest -q\n", ""),
        fence("$ pytest -q\n1 passed\n", "console"),
        f"{PATH}\n" + fence("pytest -q\n", "sh"),
        f"Check `{PATH}` with:\n" + fence("pytest -q\n", ""),
        fence("pytest -q\n", f"bash {PATH}"),
    ],
)
def test_a_fenced_command_is_run_and_never_written(text):
    assert read(text).calls == (ParsedCall("run_command", {"command": "pytest -q"}),)


@pytest.mark.parametrize(
    "text",
    [
        READ,
        f"I will call {READ} now.",
        fence(READ + "\n", "json"),
        fence(f"[{READ}]\n", ""),
        f"<tool_call>\n{READ}\n</tool_call>",
        '{\n  "tool": "read_file",\n  "path": "a.py"\n}',
        '{"function": {"name": "read_file", "arguments": "{\\"path\\": \\"a.py\\"}"}}',
        "read_file: `a.py`",
        'read_file(path="a.py")',
        fence("read_file: a.py\n", "bash"),
    ],
)
def test_a_call_can_be_written_out(text):
    assert read(text).calls == (ParsedCall("read_file", {"path": "a.py"}),)


def test_a_fence_inside_json_is_content():
    text = (
        '{"name": "write_file", "arguments": {"path": "n.md", "content": "a\n```bash\nls\n```\n"}}'
    )
    assert changes(text) == {"n.md": "a\n```bash\nls\n```\n"}


def test_calls_keep_their_order():
    parsed = read(
        fence(FIXED) + "Search: nothing\nrun_tests\n" + fence("ls\n", "sh") + "**Finish:** done"
    )
    assert [call.tool for call in parsed.calls] == [
        "write_file",
        "run_tests",
        "run_command",
        "finish",
    ]
    assert parsed.calls[-1].args == {"summary": "done"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" \n", "empty"),
        ("I fixed it.", "no action"),
        (fence("def other():\n    pass\n"), "path=<path>"),
        (fence("def other():\n    pass\n") + "finish: done", "which file"),
        (fence(CALC), "changes nothing"),
        (fence(FIXED_ADD + "# ... rest unchanged\n"), "leaves something out"),
        (fence("def add(a, b):\n    ...\n    return 0\n"), "leaves something out"),
        (fence("// rest of the file\n", "js path=b.js"), "leaves something out"),
        (fence("", f"python path={PATH}"), "empty"),
        (fence("function a() {\n  return 3;\n}\n", "js"), "only a part"),
        (fence("def add(a, b:\n"), "not valid Python"),
        (fence(FIXED_ADD) + "or\n" + fence(ADD.replace("-", "*")), "different versions"),
        (fence(FIXED_ADD + "def test_add():\n    pass\n"), "fits both"),
        (f"{PATH}\n" + fence("python -m pytest\n"), "To run a command"),
        (fence("ls\n", "bash run.sh"), "command or a file"),
        (f"```python path={PATH}\n{FIXED}", "never closed"),
        ("README.md\n```\nUse:\n```\nls\n```\nMore.\n```", "four backticks"),
        (fence(EDIT.replace("=======\n", "")), "markers"),
        (EDIT.replace("a - b", "absent"), "which file"),
        (READ[:-3], "not valid"),
        (READ.replace("read_file", "readfile"), "did you mean `read_file`"),
        ("finish: yes\ngive_up: no", "both"),
        ("".join(f"search: {n}\n" for n in range(65)), "at most 64"),
    ],
)
def test_doubt_is_a_problem_with_a_reason(text, words):
    parsed = read(text)
    assert parsed.calls == () and words in parsed.problem


def test_a_block_for_a_file_that_was_not_shown_must_name_it():
    assert "which file" in read(fence(FIXED), focus={}).problem
    assert read(fence(FIXED, PATH), focus={}).calls[0].args == {"path": PATH, "content": FIXED}


@pytest.mark.parametrize("wrap", [str, fence])
def test_a_bad_escape_in_a_reply_prints_no_warning(wrap, recwarn):
    assert read(wrap('def add(a, b):\n    return "\\d"\n')).calls
    assert not [one for one in recwarn if "escape" in str(one.message)]


@pytest.mark.parametrize(
    "way", ["path attribute", "one function", "diff, bare", "search and replace, bare"]
)
def test_a_reply_cut_off_anywhere_writes_the_whole_fix_or_nothing(way):
    text = FIXES[way] + "finish: done"
    for end in range(len(text)):
        if not read(text[:end], cut_off=True).problem:
            assert changes(text[:end], cut_off=True) == {PATH: FIXED}


def test_a_finished_block_counts_though_the_rambling_after_it_was_cut_off():
    assert changes(fence(FIXED) + "```python\nprint(ad", cut_off=True) == {PATH: FIXED}


def native(name, arguments, **options):
    return parse(Reply(fence("ls\n", "sh"), (ToolCall("1", name, arguments),), **options), TOOLS)


def test_native_calls_win_over_text():
    assert native("run_tests", "").calls == (ParsedCall("run_tests", {}, "1"),)


def test_bad_native_calls_are_problems():
    assert "not valid" in native("search", '{"pattern": ').problem
    assert "not valid" in native("search", '{"pattern": "\\ud800"}').problem
    assert "one JSON object" in native("search", "[]").problem
    assert "no tool 'teleport'" in native("teleport", "{}").problem
    assert "cut off" in native("write_file", '{"path": "a", "content": ""}', cut_off=True).problem


def test_the_instructions_are_short_and_harmless_if_echoed():
    text = instructions(TOOLS)
    assert len(text) < 800 and all(tool.name in text for tool in TOOLS[3:])
    assert {call.tool for call in read(text).calls} <= {"list_files", "run_tests"}
    assert "path=" not in instructions(TOOLS[:2])


@pytest.mark.parametrize(
    "text",
    ['{"n": 1}', 'So:\n```json\n{"n": 1}\n```\nDone {ok}.', '<think>{"n": 2}</think>{"n": 1}'],
)
def test_json_is_found_fenced_or_bare(text):
    assert json_in(text) == {"n": 1}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "no",
        "1 or 2",
        '{"a": {"n": 1}',
        '{"n": 1} {"n": 2}',
        '{"n": NaN}',
        '{"n": 1e999}',
        '{"n": 1, "n": 2}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_doubtful_json_is_refused(text):
    with pytest.raises(ValueError, match="JSON"):
        json_in(text)


ATOMS = [
    "```",
    "```python\n",
    "```bash\n",
    "```diff\n",
    "```json\n",
    "\n```\n",
    "\n",
    " ",
    "{",
    "[",
    '"',
    "`",
    "*",
    '{"name":',
    '{"id": 1}',
    "<<<<<<< SEARCH\n",
    "=======\n",
    ">>>>>>> REPLACE\n",
    "--- a\n",
    "+++ a\n",
    "@@\n",
    "-x\n",
    "# ",
    "a.",
    PATH + "\n",
    "finish",
    "(",
    "\\",
    "\0",
    "\r",
    "é",
    ADD,
    FIXED_ADD,
    EDIT,
    DIFF,
    READ,
    *("<think>", "</think>", "<tool_call>", "<function=a>", "<parameter=a>", "</parameter>"),
    *("[search(", "'", "<<A ", "((", "+", "[TOOL_CALLS]", " to=functions."),
]


def test_any_reply_gives_calls_or_a_problem():
    pick = random.Random(1)
    for _ in range(1500):
        parsed = read("".join(pick.choices(ATOMS, k=pick.randint(1, 14))), pick.random() < 0.3)
        assert bool(parsed.calls) != bool(parsed.problem)


def test_parsing_time_is_linear():
    def seconds(text):
        started = time.thread_time()  # other work on the machine does not count
        read(text)
        return time.thread_time() - started

    pick = random.Random(2)
    for unit in ATOMS + ["".join(pick.choices(ATOMS, k=3)) for _ in range(12)]:
        for frame in ("{}", fence("{}\n", f"python path={PATH}"), fence("{}\n", "bash")):
            small, large = (
                seconds(frame.format(unit * (size // len(unit)))) for size in (2_000, 40_000)
            )
            # Twenty times the text would take a quadratic parser 400 times as long.
            assert large < 100 * small + 1, unit
