# Claude Code. Anthropic's package on PyPI holds it as one program.
providers: [anthropic]
install:
  packages: [claude-agent-sdk==0.2.205]
  commands: [ln -s claude_agent_sdk/_bundled/claude claude]
commands:
  unattended: [/opt/jevbox/agent/claude, --dangerously-skip-permissions, --print]
  continue_unattended: [/opt/jevbox/agent/claude, --dangerously-skip-permissions, --print, --continue]
  interactive: [/opt/jevbox/agent/claude, --dangerously-skip-permissions, "{options}", --, "{prompt}"]
  continue_interactive:
    [/opt/jevbox/agent/claude, --dangerously-skip-permissions, --continue, "{options}", --, "{prompt}"]
  model: ["--model={model}"]
env:
  IS_SANDBOX: "1" # or it refuses uid 0, which is the user under rootless Docker
settings:
  /etc/claude-code:
    managed-settings.json:
      allowManagedHooksOnly: true
      env:
        ANTHROPIC_BASE_URL: "{anthropic_url}"
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      permissions: {deny: [WebSearch]}
      hooks:
        PreToolUse:
          - matcher: "*"
            hooks: &hook [{type: command, command: /opt/jevbox/hook || exit 2, timeout: 86400}]
        PostToolUse: &after [{matcher: "*", hooks: *hook}]
        PostToolUseFailure: *after
home:
  .claude.json:
    hasCompletedOnboarding: true
    bypassPermissionsModeAccepted: true
    projects: {/workspace: {hasTrustDialogAccepted: true}}
state: [.claude/projects]
own_hosts: [api.anthropic.com, downloads.claude.ai]
user_files:
  folder: .claude
  variable: CLAUDE_CONFIG_DIR
  names: [CLAUDE.md, rules, skills, agents, commands]
