# Codex. OpenAI's package on PyPI holds its programs.
providers: [openai]
install:
  packages: [openai-codex-cli-bin==0.173.0]
  commands: [ln -s codex_cli_bin/bin/codex codex]
commands:
  unattended: [/etc/codex/start, exec, --skip-git-repo-check, "{options}", "-"]
  continue_unattended: [/etc/codex/start, exec, resume, --last, --skip-git-repo-check, "{options}", "-"]
  interactive: [/etc/codex/start, "{options}", --, "{prompt}"]
  continue_interactive: [/etc/codex/start, resume, --last, "{options}", --, "{prompt}"]
  model: ["--model={model}"]
settings:
  /etc/codex:
    start: |
      #!/bin/bash -p
      # Codex needs to write in its folder, so an earlier turn may have left settings there.
      rm -rf ~/.codex/{.env,*.toml,*.json,rules,agents}
      # It does not read an untrusted repository's instructions, so they follow the user's.
      for folder in /opt/jevbox/home/.codex /workspace; do
          for each in "$folder"/AGENTS{.override,}.md; do
              [[ -f $each && -s $each ]] && printf '%s\n\n' "$(<"$each")" && break
          done
      done >~/.codex/AGENTS.override.md
      exec /opt/jevbox/agent/codex "$@"
    # This one comes before every other config.toml, and before flags.
    managed_config.toml: |
      model_provider = "jevbox"
      sandbox_mode = "danger-full-access"
      approval_policy = "never"
      allow_login_shell = false
      check_for_update_on_startup = false
      web_search = "disabled"
      notify = []
      analytics.enabled = false
      [model_providers.jevbox]
      name = "jevbox"
      base_url = "{openai_url}/v1"
      wire_api = "responses"
      # Codex then ignores the repository's .codex/config.toml, hooks and rules.
      [projects."/workspace"]
      trust_level = "untrusted"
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
state: [.codex/sessions]
own_hosts: [chatgpt.com, ab.chatgpt.com]
user_files:
  folder: .codex
  variable: CODEX_HOME
  names: [AGENTS.md, AGENTS.override.md, skills, prompts]
