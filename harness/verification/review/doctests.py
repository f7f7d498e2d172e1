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
