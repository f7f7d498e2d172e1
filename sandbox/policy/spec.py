"""The schema of a policy file, which is also that of a task's `permissions:`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from sandbox.document import Strict


def _listed(value: Any) -> Any:
    if value is None:
        return ()
    return [value] if isinstance(value, str) else value


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (size := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])i?)?b?", value.strip(), re.I)):
        raise ValueError(f"`{value}` is not a size; write one such as 512m or 2g")
    return int(float(size[1]) * 1024 ** " kmgt".index((size[2] or " ").lower()))


def _large_enough(size: int) -> int:
    if size < 1024:
        raise ValueError(f"{size} bytes is too small; give a unit, as in 512m or 2g")
    return size


def _endpoint(text: str) -> str:
    found = re.fullmatch(r"((?:\*\.)?[\w.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?", text.lower())
    if not found or not 0 < int(found[2] or 443) < 65536:
        raise ValueError(f"`{text}` is not a host; write one such as example.com:443")
    return f"{found[1]}:{int(found[2] or 443)}"


def _url(text: str) -> str:
    found = re.fullmatch(r"(https?)://([^/@?#]+)((?:/[\w.~%:@+-]*)*)", text, re.ASCII)
    if not found or "*" in text:  # it is not quoted, as it may hold a login
        raise ValueError("write a URL such as https://api.example.com/v2, with no login or query")
    _endpoint(found[2])
    return text.rstrip("/")


def _route(text: str) -> str:
    found = re.fullmatch(r"(?i:(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)) +(/[^\s?#%;\\]*)", text)
    if not found or re.search(r"//|/\.\.?(/|$)|[^/]\*\*|\*\*[^/]", found[2]):
        raise ValueError(f"`{text}` is not a method and a path; write one such as GET /issues/**")
    return f"{found[1].upper()} {found[2]}"


def _redacted(name: str) -> str:
    if not re.fullmatch(r"(?i)(\w*_)?(API)?KEY|\w*(TOKEN|SECRET|PASSWORD)", name, re.ASCII):
        raise ValueError(
            "name a variable that ends in _KEY, TOKEN, SECRET or PASSWORD, "
            "since those are the ones kept out of logs"
        )
    return name


Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(_listed, json_schema_input_type=list[str] | str)
]
Size = Annotated[
    int,
    BeforeValidator(_bytes),
    AfterValidator(_large_enough),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["512m", "2g"]}),
]


class RuleSpec(Strict):
    """A command rule with a reason, examples or steps."""

    prefix: Text | None = Field(None, description="The words that a command starts with.")
    regex: Text | None = Field(None, description="Searched for in each simple command.")
    reason: str = Field("", description="Shown to the model when the rule decides.")
    match: Texts = Field((), description="Commands that the rule must match.")
    not_match: Texts = Field((), description="Commands that the rule must not match.")
    steps: Texts = Field((), description="The plan steps in which it holds; by default, all.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.prefix is None) == (self.regex is None):
            raise ValueError("give either `prefix` or `regex`")
        return self


RuleList = Annotated[
    tuple[RuleSpec | Text, ...],
    BeforeValidator(_listed, json_schema_input_type=list[RuleSpec | str] | str),
]


class ShellSpec(Strict):
    """Deny beats ask, ask beats allow, and a command that nothing matches is denied."""

    allowed_prefixes: RuleList = Field((), description='Commands that may run; "*" is any.')
    ask: RuleList = Field((), description="Commands that wait for a person.")
    denied: RuleList = Field((), description="Commands that never run.")
    cacheable: RuleList = Field((), description="Commands whose output only the files decide.")
    variables: Texts = Field((), description="Guarded variables, such as PATH, that may be set.")
    run_time_paths: bool = Field(
        False, description="Leave writes such as `xargs rm` to the mounts and the audit."
    )


class ToolsSpec(Strict):
    """Tools by name; `*` is a wildcard."""

    denied: Texts = ()
    ask: Texts = ()


class LimitsSpec(Strict):
    memory: Size | None = None
    cpus: float | None = Field(None, gt=0, allow_inf_nan=False)
    processes: int | None = Field(None, gt=0)
    disk: Size | None = Field(None, description="How much the workspace may grow.")
    file_size: Size | None = None
    tmp: Size | None = Field(None, description="The size of /tmp, and of $HOME.")


class EndpointSpec(Strict):
    """A server that commands reach through a gateway on the host, which adds a secret."""

    url: Annotated[Text, AfterValidator(_url)] = Field(description="The server's base URL.")
    header: str = Field(
        pattern=r"^[A-Za-z0-9_-]+$", description="The header that carries the secret."
    )
    scheme: str = Field(
        "", pattern=r"^[A-Za-z0-9_-]*$", description="A word before the secret, such as Bearer."
    )
    secret_env: Annotated[Text, AfterValidator(_redacted)] = Field(
        description="The host's variable that holds the secret."
    )
    url_env: Variable = Field(description="The sandbox's variable that gets the gateway's URL.")
    allow: tuple[Annotated[Text, AfterValidator(_route)], ...] = Field(
        min_length=1, description="The requests that pass, such as GET /issues/**."
    )


class NetworkSpec(Strict):
    allow: tuple[Annotated[Text, AfterValidator(_endpoint)], ...] = Field(
        (), description="host:port pairs that commands may reach; the port defaults to 443."
    )
    endpoints: tuple[EndpointSpec, ...] = Field(
        (), max_length=64, description="Servers reached with a secret that stays on the host."
    )

    @model_validator(mode="before")
    @classmethod
    def _none(cls, value: Any) -> Any:
        return {} if value in ("none", "off", False) else value


class CaseSpec(Strict):
    """An action, and the decision that `jevbox policy test` expects for it."""

    command: str | None = None
    read: Text | None = None
    write: Text | None = None
    step: Text | None = None
    expect: Literal["allow", "ask", "deny"]

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if [self.command, self.read, self.write].count(None) != 2:
            raise ValueError("give one of `command`, `read` or `write`")
        return self


class PolicySpec(Strict):
    """What a run may read, change and execute."""

    description: str = ""
    extends: Texts = Field((), description="Presets or policy files to build on.")
    read: Texts = Field(("**",), description="What is copied into the sandbox.")
    write: Texts = Field(("**",), description="Where changes last.")
    hide: Texts = Field((), description="Never copied in. Adds to the default list.")
    protect: Texts = Field((), description="Readable, never changed. Adds to the default list.")
    unhide: Texts = Field((), description="Paths taken out of the default `hide` list.")
    unprotect: Texts = Field((), description="Paths taken out of the default `protect` list.")
    scratch: Texts = Field((), description="Writable, and never part of the patch.")
    include_ignored: Texts = Field((), description="Git-ignored paths to copy in all the same.")
    shell: ShellSpec | None = Field(None, description="Left out, any command may run.")
    tools: ToolsSpec | None = None
    limits: LimitsSpec | None = None
    network: NetworkSpec | None = None
    env: tuple[Variable, ...] = Field(
        (), description="Names of host variables that may be passed in."
    )
    cases: tuple[CaseSpec, ...] = Field((), description="Run by `jevbox policy test`.")

    @model_validator(mode="before")
    @classmethod
    def _empty_shell_allows_nothing(cls, value: Any) -> Any:
        # Commenting out every rule under `shell:` must not turn into "any command".
        if isinstance(value, dict) and value.get("shell", {}) is None:
            return {**value, "shell": {}}
        return value
