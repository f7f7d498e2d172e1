"""What an import statement binds, in each language."""

from collections.abc import Iterator

from tree_sitter import Node

from harness.verify.syntax import field_text, text, walk

Imported = Iterator[tuple[str, str]]  # the local name, or "*", and the dotted path it stands for


def imported(node: Node) -> Imported:
    if node.type == "use_declaration":
        return _rust(node.child_by_field_name("argument"))
    if node.type == "import_spec":
        return _go(node)
    return _javascript(node) if node.child_by_field_name("source") else _python(node)


def module_path(specifier: str) -> str:
    """`node:assert/strict` or `os/exec`, with dots."""
    return specifier.removeprefix("node:").replace("/", ".")


def _python(node: Node) -> Imported:
    package = field_text(node, "module_name")
    if any(child.type == "wildcard_import" for child in node.children):
        yield "*", package
    for child in node.children_by_field_name("name"):
        name = field_text(child, "name") or text(child)
        yield field_text(child, "alias") or name, f"{package}.{name}" if package else name


def _go(node: Node) -> Imported:
    path = module_path(field_text(node, "path")[1:-1])
    alias = field_text(node, "name") or path.rpartition(".")[2]
    yield "*" if alias == "." else alias, path


def _javascript(node: Node) -> Imported:
    path = module_path(field_text(node, "source")[1:-1])
    yield "", path
    for child in walk(node):
        if child.type == "import_specifier":
            name = field_text(child, "name")
            yield field_text(child, "alias") or name, f"{path}.{name}"
        elif child.type in ("import_clause", "namespace_import"):
            yield from ((text(c), path) for c in child.children if c.type == "identifier")


def _rust(tree: Node | None) -> Imported:
    pending = [(tree, "")] if tree else []
    while pending:
        node, prefix = pending.pop()
        if node.type == "use_list":
            pending += [(child, prefix) for child in node.named_children if not child.is_extra]
        elif items := node.child_by_field_name("list"):
            pending.append((items, f"{prefix}{field_text(node, 'path')}::"[:200]))
        else:
            alias = field_text(node, "alias")
            path = prefix + (field_text(node, "path") if alias else text(node))
            path = path.removesuffix("::self").replace("::", ".").lstrip(".")
            yield alias or path.rpartition(".")[2], path.removesuffix(".*")
