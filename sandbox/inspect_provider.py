"""A sandbox provider for Inspect AI: `Task(..., sandbox="jevbox")`.

Inspect's own tools send shell scripts, so this sits below the command policy. The container, its
limits and the path rules hold as ever, and nothing is applied to a checkout.
"""

import errno
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from sandbox import AsyncSandbox, CommandResult, Policy, SandboxLost
from sandbox.box.sandbox import Options
from sandbox.document import Document, Strict
from sandbox.policy.spec import Text, Texts

_USER = "sandbox"
_NO_TIMEOUT = 86400
_WRITE = 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"'
_ERRORS = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES, errno.EROFS, errno.ENOSPC)


class Config(Strict):
    """The provider's settings. If they come from a YAML file, paths are relative to it."""

    workspace: Text | None = None  # copied for each sample; by default, an empty folder
    policy: Text | None = None
    image: Text | None = None
    setup: Texts | None = None
    backend: Literal["docker", "bwrap"] = "docker"


@sandboxenv(name="jevbox")
class JevboxEnvironment(SandboxEnvironment):
    """A scorer can reach the sample's patch with `sandbox().as_type(JevboxEnvironment).box`."""

    def __init__(self, config: Config, folder: Path = Path()) -> None:
        super().__init__()
        named = folder / config.workspace if config.workspace else None
        policy = Policy.load(config.policy or "container-only", named, folder=folder)
        self._empty = None if named else tempfile.mkdtemp(prefix="jevbox-inspect-")
        self._box = AsyncSandbox(
            named or str(self._empty),
            policy if named else policy.with_scratch(["**"]),  # no workspace, so no patch to keep
            image=config.image,
            setup=config.setup,
            backend=config.backend,
        )
        self.box = self._box.sync

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> Config:
        return Config(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if isinstance(config, str):
            made = cls(Document.load(config).validate(Config), Path(config).parent)
        else:
            made = cls(Config.model_validate(config or {}))
        try:
            await made._box.start()
        except BaseException:
            await made._close()
            raise
        return {"default": made}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        result = await self._run(
            cmd,
            user,
            stdin=_bytes(input or b""),
            cwd=cwd or ".",
            env=env,
            timeout=timeout or _NO_TIMEOUT,
            max_output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
        )
        if result.truncated:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, result.stdout + result.stderr)
        if result.exit_code == 126 and result.stderr == f"{cmd[0]}: Permission denied\n":
            raise _file_error(result, cmd[0])
        remarks = [f"reverted {undone.path}: {undone.reason}" for undone in result.reverted]
        told = "".join(f"[{remark}]\n" for remark in filter(None, [*remarks, result.limit]))
        return ExecResult(
            not result.exit_code, result.exit_code, result.stdout, result.stderr + told
        )

    # Files go through commands too, so a path has the container's meaning and its user's rights.

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        command = ["bash", "-c", _WRITE, "bash", file]
        result = await self._run(command, user, stdin=_bytes(contents), env={"LC_ALL": "C"})
        if result.exit_code:
            raise _file_error(result, file)
        if result.reverted:
            raise PermissionError(errno.EACCES, result.reverted[0].reason, file)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        command = ["head", "-c", str(most + 1), "--", file]
        result = await self._run(command, user, max_output=most, env={"LC_ALL": "C"})
        if result.exit_code:
            raise _file_error(result, file)
        if result.truncated:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return result.raw_stdout.decode() if text else result.raw_stdout

    async def _run(
        self, command: list[str], user: str | None, **options: Unpack[Options]
    ) -> CommandResult:
        if user not in (None, _USER):
            raise SandboxUserUnsupportedError(f"jevbox runs commands only as {_USER}, not {user}.")
        try:
            result = await self._box.run_trusted(command, **options)
        except SandboxLost as error:
            raise SandboxUnavailableError(str(error)) from error
        if result.timed_out:
            output = result.stdout + result.stderr
            raise SandboxTimeoutError("Timed out.", truncated_output=output, reason="command")
        return result

    async def _close(self) -> None:
        await self._box.close()
        if self._empty:
            shutil.rmtree(self._empty, ignore_errors=True)


def _bytes(contents: str | bytes) -> bytes:
    return contents.encode() if isinstance(contents, str) else contents


def _file_error(result: CommandResult, file: str) -> OSError:
    """`OSError` picks the subclass that Inspect expects from the number."""
    said = result.stderr.strip()
    code = next((code for code in _ERRORS if said.endswith(os.strerror(code))), errno.EIO)
    reason = said if code == errno.EIO else os.strerror(code)
    return OSError(errno.EACCES if code == errno.EROFS else code, reason, file)
