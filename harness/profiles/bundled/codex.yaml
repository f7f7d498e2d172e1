# Codex. OpenAI's package on PyPI holds its programs.
providers: [openai]
install:
  packages: [openai-codex-cli-bin==0.173.0]
  commands: [ln -s codex_cli_bin/bin/codex codex]
commands:
  unattended: [/opt/jevbox/agent/codex, exec, --skip-git-repo-check, "{options}", "-"]
  continue_unattended:
    [/opt/jevbox/agent/codex, exec, resume, --last, --skip-git-repo-check, "{options}", "-"]
  interactive: [/opt/jevbox/agent/codex, "{options}", --, "{prompt}"]
  continue_interactive: [/opt/jevbox/agent/codex, resume, --last, "{options}", --, "{prompt}"]
  model: ["--model={model}"]
settings:
  /etc/codex:
    config.toml: |
      model_provider = "jevbox"
      sandbox_mode = "danger-full-access"
      approval_policy = "never"
      allow_login_shell = false
      check_for_update_on_startup = false
      web_search = "disabled"
      analytics.enabled = false
      features.plugins = false
      [model_providers.jevbox]
      name = "jevbox"
      base_url = "{openai_url}/v1"
      wire_api = "responses"
      [projects."/workspace"]
      trust_level = "trusted"
    requirements.toml: |
      allow_managed_hooks_only = true
      [features]
      hooks = true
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
