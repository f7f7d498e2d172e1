# Codex. OpenAI's package on PyPI holds its programs.
#
# A config.toml can run commands that no hook sees. So a repository that has one is not trusted,
# and Codex's own folder, /etc/codex-user, is read-only.
providers: [openai]
install:
  packages: [openai-codex-cli-bin==0.173.0]
  commands: [ln -s codex_cli_bin/bin/codex codex]
commands:
  unattended: [/etc/codex/start, exec, --skip-git-repo-check, "{options}", "-"]
  continue_unattended: [/etc/codex/start, exec, resume, --last, --skip-git-repo-check, "{options}", "-"]
  interactive: [/etc/codex/start, "{options}", --, "{prompt}"]
  continue_interactive:
    [/etc/codex/start, resume, --last, --include-non-interactive, "{options}", --, "{prompt}"]
  model: ["--model={model}"]
env:
  CODEX_HOME: /etc/codex-user
settings:
  /etc/codex:
    start: |
      #!/bin/bash -p
      mkdir -p ~/.codex/{skills,prompts,tmp,.tmp,log,shell_snapshots,thread-writer-locks}
      # The interface asks before it opens an untrusted project, which is needless if that has no
      # settings. Codex reads the instructions only of a trusted one, so else they follow the user's.
      trust=trusted folders=(/opt/jevbox/home/.codex)
      for each in /workspace/.codex/*; do
          [[ -e $each && $each != */skills ]] && trust=untrusted folders[1]=/workspace
      done
      for folder in "${folders[@]}"; do
          for each in "$folder"/AGENTS{.override,}.md; do
              [[ -f $each && -s $each ]] && printf '%s\n\n' "$(<"$each")" && break
          done
      done >~/.codex/AGENTS.md
      exec /opt/jevbox/agent/codex -c "projects={'/workspace'={trust_level='$trust'}}" "$@"
    config.toml: |
      projects."/workspace".trust_level = "untrusted"
    # This one comes before every other config.toml, and before flags.
    managed_config.toml: |
      model_provider = "jevbox"
      sandbox_mode = "danger-full-access"
      approval_policy = "never"
      allow_login_shell = false
      check_for_update_on_startup = false
      web_search = "disabled"
      notify = []
      sqlite_home = "/home/sandbox/.codex"
      analytics.enabled = false
      [model_providers.jevbox]
      name = "jevbox"
      base_url = "{openai_url}/v1"
      wire_api = "responses"
    requirements.toml: |
      allow_managed_hooks_only = true
      allowed_web_search_modes = ["disabled"]
      [mcp_servers]
      [features]
      hooks = true
      plugins = false
      apps = false
      image_generation = false
      daemon_auto_start = false
      [hooks]
      managed_dir = "/opt/jevbox"
      [[hooks.PreToolUse]]
      matcher = ".*"
      hooks = [{type = "command", command = "/opt/jevbox/hook || exit 2", timeout = 86400}]
      [[hooks.PostToolUse]]
      matcher = ".*"
      hooks = [{type = "command", command = "/opt/jevbox/hook || exit 2", timeout = 86400}]
links:
  /etc/codex-user:
    sessions: /opt/jevbox/state/.codex/sessions
    AGENTS.md: /home/sandbox/.codex/AGENTS.md
    skills: /home/sandbox/.codex/skills
    prompts: /home/sandbox/.codex/prompts
    tmp: /home/sandbox/.codex/tmp
    .tmp: /home/sandbox/.codex/.tmp
    log: /home/sandbox/.codex/log
    shell_snapshots: /home/sandbox/.codex/shell_snapshots
    thread-writer-locks: /home/sandbox/.codex/thread-writer-locks
    installation_id: /home/sandbox/.codex/installation_id
    history.jsonl: /home/sandbox/.codex/history.jsonl
    session_index.jsonl: /home/sandbox/.codex/session_index.jsonl
state: [.codex/sessions]
own_hosts: [chatgpt.com, "*.chatgpt.com", github.com, api.github.com, raw.githubusercontent.com]
user_files:
  folder: .codex
  variable: CODEX_HOME
  names: [AGENTS.md, AGENTS.override.md, skills, prompts]
