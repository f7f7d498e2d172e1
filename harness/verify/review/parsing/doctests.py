"""The examples in documentation, rewritten as ordinary test code."""


def python_doctests(content: bytes) -> bytes:
    """Each example, compared with the line after it."""
    lines = [line.strip() for line in content.splitlines()]
    code = []
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        if line.startswith(b">>> "):
            shown = following and not following.startswith(
                (b">>>", b"...", b'"""', b"'''", b"Traceback")
            )
            code.append(line[4:] + b" == " + following if shown else line[4:])
    return b"\n".join(code)


def rust_doctests(content: bytes) -> bytes:
    """Each fenced block, as a function."""
    lines = [line.strip() for line in content.splitlines()]
    prose = b"\n".join(line[3:] for line in lines if line.startswith((b"///", b"//!")))
    blocks = [block.partition(b"\n")[2] for block in prose.split(b"```")[1::2]]
    return b"\n".join(b"fn example() {\n" + block + b"\n}" for block in blocks)


def go_examples(content: bytes) -> bytes:
    """Each line that an example prints, compared with its line of the output."""
    code = []
    for example in content.split(b"\nfunc Example")[1:]:
        body, _, output = example.partition(b"\n}")[0].partition(b"// Output:")
        shown = filter(None, (line.strip(b"/ \t") for line in output.splitlines()))
        lines = [line.strip() for line in body.splitlines()[1:]]
        for place, line in enumerate(lines):
            if line.startswith(b"fmt.Print") and (expected := next(shown, None)):
                lines[place] = b"_ = %s == `%s`" % (line, expected)
        code.append(b"func example() {\n" + b"\n".join(lines) + b"\n}")
    return b"\n".join(code)
