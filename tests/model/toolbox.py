from harness.model import ToolSpec


def spec(name, *required, **optional):
    kinds = dict.fromkeys(required, "string") | optional
    properties = {argument: {"type": kind} for argument, kind in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return ToolSpec(name, f"Does what {name} says.", schema)


TOOLS = [
    spec("run_command", "command"),
    spec("read_file", "path"),
    spec("write_file", "path", "content"),
    spec("edit_file", "path", "old", "new"),
    spec("delete_file", "path"),
    spec("list_files"),
    spec("search", "pattern"),
    spec("run_tests"),
    spec("read_event_log", "step_id"),
    spec("record_decision", "decision", "reason"),
    spec("complete_step", "summary"),
    spec("finish", "summary"),
    spec("give_up", "reason"),
]
