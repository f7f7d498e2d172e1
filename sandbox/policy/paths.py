"""The path rules of a policy, with the default lists of hidden and protected paths."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace

from sandbox.policy.backups import originals
from sandbox.policy.globs import Globs, literal_prefix
from sandbox.policy.rules import Rule, Rules
from sandbox.policy.verdict import Decision, Finding
from sandbox.shell.braces import expand_braces
from sandbox.shell.syntax import MAX_PATH

WORKSPACE = "/workspace"


def _defaults(reason: str, *, anywhere: str, at_root: str = "") -> tuple[Rule, ...]:
    globs = [f"**/{name}" for name in anywhere.split()] + at_root.split()
    return tuple(
        Rule(one, reason=reason) for glob in globs for one in expand_braces(glob) or [glob]
    )


VERSION_CONTROL = _defaults(
    "It belongs to a version control system, which keeps passwords and hooks there.",
    anywhere=".hg .jj .sl .svn .bzr _darcs .pijul .fslckout _FOSSIL_ CVS/{Root,Repository}",
)
HIDDEN = _defaults("It may hold secrets.", anywhere=".env .env.*")
HIDDEN_IF_UNTRACKED = _defaults(
    "It is untracked and may hold a key or a password.",
    anywhere="""*.{pem,key,p8,p12,pfx,jks,keystore,ppk,kdbx,env} .env-* .env_* .envrc .dev.vars
        id_{rsa,dsa,ecdsa,ed25519,ecdsa_sk,ed25519_sk} .ssh .gnupg .htpasswd .vault-token
        *.{tfstate,tfstate.backup,tfvars,tfvars.json} .terraformrc .aws .azure .s3cfg .boto
        .kube kubeconfig .docker/config.json .dockercfg .config/{gcloud,gh} .pgpass .my.cnf
        .netrc _netrc .git-credentials .npmrc .pypirc .cargo/credentials{,.toml} .gem/credentials
        credentials.json .credentials.json gha-creds-*.json service-account*.json
        client_secret*.json .secrets {,.}secrets.{json,yaml,yml,toml}
        .codex/auth.json .gemini/oauth_creds.json .claude/settings.local.json
        .flaskenv pip.{conf,ini} .yarnrc{,.yml} .mcp.json""",
    at_root="auth.json token.json",  # further down, these are mostly translations and schemas
)
NOT_SECRET = _defaults("", anywhere=".env{,.*}.{example,sample,template,dist}")
PROTECTED = (
    *VERSION_CONTROL,
    *_defaults(
        "CI would run it unasked.",
        at_root=""".github .gitlab .gitea .forgejo .circleci .buildkite .ci .woodpecker .semaphore
            .tekton .teamcity .harness .builds .azure-pipelines .azuredevops .drone.{star,jsonnet}
            .{travis,drone,woodpecker,cirrus,appveyor,readthedocs,build,zuul}.{yml,yaml}
            {azure-pipelines,bitbucket-pipelines,appveyor,cloudbuild,buildspec}.{yml,yaml}
            {bitrise,codemagic}.{yml,yaml} .cirrus.star Jenkinsfile.*""",
        anywhere=".gitlab-ci.yml Jenkinsfile",
    ),
    *_defaults(
        "Git or the shell on the host would run it unasked.",
        at_root="""{,.}lefthook{,-local}.{yml,yaml,toml,json} .lefthook .overcommit.yml prek.toml
            .huskyrc* .lintstagedrc* lint-staged.config.* {,.}simple-git-hooks.* .gitmodules
            .hgsub .fossil-settings
            {,.}mise{,.*}.toml .mise .config/mise{,.toml}""",
        anywhere=".husky .githooks .pre-commit-config.{yaml,yml} .envrc .direnv",
    ),
    *_defaults(
        "An editor would run it unasked.",
        at_root="""*.code-workspace *.sublime-project .fleet .helix .run .gitpod.yml
            .devcontainer.json""",
        anywhere=""".vscode .idea .zed .devcontainer .nvim.lua .nvimrc .exrc .lazy.lua
            .dir-locals.el""",
    ),
    *_defaults(
        "A coding agent would obey it unasked.",
        at_root=""".aider.conf.yml .agent .amazonq .augment .cline .clinerules .continue .factory
            .goosehints .junie .kilocode .kiro .opencode opencode.{json,jsonc} .openhands .qwen
            .roo .roomodes .roorules .rules .trae .windsurfrules {,.}crush.json
            {AGENT,GEMINI,QWEN,WARP}.md""",
        anywhere=""".agents .claude .codex .cursor .cursorrules .gemini .windsurf .mcp.json
            AGENTS{,.override}.md CLAUDE{,.local}.md""",
    ),
)
_GIT = Rule("**/.git", "built in", "Git's own files are never part of a run.")


def relative(path: str) -> str | None:
    """`path` from the workspace root ("" for the root itself), or None if it lies outside."""
    if "\0" in path or len(path) > MAX_PATH:
        return None
    if path.startswith("/"):
        path = posixpath.normpath("/" + path.lstrip("/"))
        if not under(path, WORKSPACE):
            return None
        path = path[len(WORKSPACE) + 1 :]
    path = posixpath.normpath(path)
    return None if under(path, "..") else "" if path == "." else path


def under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


class Paths:
    """The path rules, compiled. What forbids ignores case, and what permits does not."""

    def __init__(self, rules: Rules) -> None:
        def forbidding(*lists: Iterable[Rule]) -> Globs:
            return Globs((rule for rules in lists for rule in rules), ignore_case=True)

        self.read, self.write = Globs(rules["read"]), Globs(rules["write"])
        self.scratch, self.ignored = Globs(rules["scratch"]), Globs(rules["include_ignored"])
        self._hide = forbidding([_GIT], rules["hide"])
        self._secret = {
            True: forbidding(HIDDEN),
            False: forbidding(HIDDEN, HIDDEN_IF_UNTRACKED, VERSION_CONTROL),
        }
        self.unhide, self.not_secret = Globs(rules["unhide"]), Globs(NOT_SECRET)
        self.version_control = forbidding(VERSION_CONTROL)
        self.protect = forbidding(rules["protect"])
        self._run_unasked, self.unprotect = forbidding(PROTECTED), Globs(rules["unprotect"])
        self._rules = rules
        # The literal prefix of every write and scratch glob; "" is the workspace root.
        self.roots = tuple(sorted({literal_prefix(r) for r in rules["write"] + rules["scratch"]}))

    def __reduce__(self) -> tuple[type["Paths"], tuple[Rules]]:
        return Paths, (self._rules,)

    def hiding(self, path: str, tracked: bool) -> Rule | None:
        """A backup is hidden along with its original."""
        if rule := self._hiding(path, tracked):
            return rule
        for original in originals(path, tracked):
            if (rule := self._hiding(original, tracked)) and not self.unhide.match(path):
                return replace(rule, reason=f"It is named like a backup of {original}.")
        return None

    def _hiding(self, path: str, tracked: bool) -> Rule | None:
        if rule := self._hide.match(path):
            return rule
        rule = self._secret[bool(tracked)].match(path)
        return None if rule and (self.unhide.match(path) or self.not_secret.match(path)) else rule

    def protecting(self, path: str) -> Rule | None:
        if rule := self.protect.match(path):
            return rule
        rule = self._run_unasked.match(path)
        return None if rule and self.unprotect.match(path) else rule

    def protecting_under(self, folder: str) -> Rule | None:
        """A rule that protects or hides a place that it names under `folder`."""
        if rule := self.protect.named_under(folder) or self._hide.named_under(folder):
            return rule
        rule = self._run_unasked.named_under(folder) or self._secret[False].named_under(folder)
        return None if rule and self.unprotect.match(folder) else rule

    def readable(self, path: str, tracked: bool) -> bool:
        return self.read.match(path) is not None and self.hiding(path, tracked) is None

    def judge_read(self, given: str, tracked: bool) -> Finding:
        if (path := relative(given)) is None:
            return _outside("read", given)
        if rule := self.hiding(path, tracked):
            return _finding(Decision.DENY, "read", path, "is hidden", rule)
        if rule := self.read.match(path):
            return _finding(Decision.ALLOW, "read", path, "may be read", rule)
        return _finding(Decision.DENY, "read", path, "is not among the paths that may be read")

    def judge_write(self, given: str, tracked: bool) -> Finding:
        if (path := relative(given)) is None:
            return _outside("write", given)
        if rule := self.hiding(path, tracked):
            return _finding(Decision.DENY, "write", path, "is hidden", rule)
        if rule := self.protecting(path):
            return _finding(Decision.DENY, "write", path, "is protected", rule)
        if rule := self.scratch.match(path):
            return _finding(Decision.ALLOW, "write", path, "is scratch", rule)
        if not (rule := self.write.match(path)):
            listed = ", ".join(rule.text for rule in self._rules["write"][:10]) or "none"
            return _finding(Decision.DENY, "write", path, f"is outside the write-paths ({listed})")
        if not self.read.match(path):
            return _finding(Decision.DENY, "read", path, "may not be read, so may not be written")
        return _finding(Decision.ALLOW, "write", path, "may be written", rule)


def _finding(
    decision: Decision, kind: str, path: str, what: str, rule: Rule | None = None
) -> Finding:
    reason = f"{path or 'The workspace root'} {what}. {rule.reason if rule else ''}".rstrip()
    return Finding(decision, kind, (path,), reason, str(rule) if rule else None)


def _outside(kind: str, path: str) -> Finding:
    reason = f"{path[:200]} is not a path inside the workspace, {WORKSPACE}."
    return Finding(Decision.DENY, kind, (path,), reason)
