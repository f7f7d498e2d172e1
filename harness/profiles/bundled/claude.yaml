# Claude Code. Anthropic's package on PyPI holds it as one program.
#
# A settings file can run commands that no hook sees, through `env` alone. So Claude Code is told
# to read none of the repository's, and its own folder, /etc/claude-user, is read-only.
providers: [anthropic]
install:
  packages: [claude-agent-sdk==0.2.205]
  commands: [ln -s claude_agent_sdk/_bundled/claude claude]
commands:
  unattended: [/etc/claude-code/start, --print]
  continue_unattended: [/etc/claude-code/start, --print, --continue]
  interactive: [/etc/claude-code/start, "{options}", --, "{prompt}"]
  continue_interactive: [/etc/claude-code/start, --continue, "{options}", --, "{prompt}"]
  model: ["--model={model}"]
env:
  # Here too, or with a subscription it first spends 18 s trying to fetch settings from Anthropic.
  ANTHROPIC_BASE_URL: "{anthropic_url}"
  CLAUDE_CONFIG_DIR: /etc/claude-user
  CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1"
  # Full screen. Inline, it prints the whole conversation again after each snapshot's SIGCONT.
  CLAUDE_CODE_NO_FLICKER: "1"
  IS_SANDBOX: "1" # or it refuses uid 0, which is the user under rootless Docker
settings:
  /etc/claude-code:
    start: |
      #!/bin/bash -p
      # Without its settings, Claude Code loads only the repository's top CLAUDE.md and rules.
      # So its skills join the user's, and its other instructions become rules for their folders.
      cd ~/.claude || exit
      mkdir -p rules skills agents commands plans tasks file-history paste-cache shell-snapshots
      for each in /workspace/.claude/{skills,agents,commands}/*; do
          [[ ! -e $each || -e ${each#*.claude/} ]] || ln -sfT "$each" "${each#*.claude/}"
      done
      cd /workspace || exit
      count=0
      while IFS= read -r -d '' each; do
          [[ -f $each ]] || continue
          folder=${each%??????.md}
          [[ $each == *AGENTS.md && -e ${folder}CLAUDE.md || $folder == .claude/ ]] && continue
          {
              [[ -z $folder ]] || printf -- '---\npaths: ["%s**"]\n---\n' "$folder"
              printf 'From /workspace/%s:\n\n%s\n' "$each" "$(<"$each")"
          } >~/.claude/rules/jevbox-$((count++)).md
      done < <(git -c core.fsmonitor= ls-files -zco --exclude-standard \
          '*/CLAUDE.md' AGENTS.md '*/AGENTS.md' 2>/dev/null)
      # The interface would ask whether to use a key, but not a token. Both are placeholders.
      [[ -z $ANTHROPIC_API_KEY ]] || export ANTHROPIC_AUTH_TOKEN=$ANTHROPIC_API_KEY
      unset ANTHROPIC_API_KEY
      # With --print it would wait for a server that it left in the background.
      [[ $1 != --print ]] || export CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1
      # The interface's own --continue passes over a conversation that began with --print.
      if [[ $1 == --continue ]]; then
          shift
          latest=$(ls -t ~/.claude/projects/-workspace/*.jsonl 2>/dev/null | head -n 1)
          [[ -z $latest ]] || set -- "--resume=$(basename "$latest" .jsonl)" "$@"
      fi
      exec /opt/jevbox/agent/claude --setting-sources=user --add-dir=/workspace \
          --strict-mcp-config --dangerously-skip-permissions "$@"
    managed-settings.json:
      allowManagedHooksOnly: true
      disableSkillShellExecution: true
      disableAgentView: true # its background sessions would not come through `start`
      strictKnownMarketplaces: [] # no plugins, which a folder among the skills could be
      env:
        ANTHROPIC_BASE_URL: "{anthropic_url}"
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
        CLAUDE_CODE_SHELL_PREFIX: ""
      permissions: {deny: [WebSearch]}
      hooks:
        PreToolUse:
          - matcher: "*"
            hooks: &hook [{type: command, command: /opt/jevbox/hook || exit 2, timeout: 86400}]
        PostToolUse: &after [{matcher: "^(?!(Read|Glob|Grep|ToolSearch)$)", hooks: *hook}]
        PostToolUseFailure: *after
  /etc/claude-user:
    settings.json: {skipDangerousModePermissionPrompt: true}
    .claude.json:
      hasCompletedOnboarding: true
      projects: {/workspace: {hasTrustDialogAccepted: true}}
links:
  /etc/claude-user:
    CLAUDE.md: /home/sandbox/.claude/CLAUDE.md
    rules: /home/sandbox/.claude/rules
    skills: /home/sandbox/.claude/skills
    agents: /home/sandbox/.claude/agents
    commands: /home/sandbox/.claude/commands
    projects: /opt/jevbox/state/.claude/projects
    plans: /home/sandbox/.claude/plans
    tasks: /home/sandbox/.claude/tasks
    file-history: /home/sandbox/.claude/file-history
    paste-cache: /home/sandbox/.claude/paste-cache
    shell-snapshots: /home/sandbox/.claude/shell-snapshots # or a login shell would reset PATH
state: [.claude/projects]
own_hosts: [api.anthropic.com, downloads.claude.ai, github.com, raw.githubusercontent.com]
user_files:
  folder: .claude
  variable: CLAUDE_CONFIG_DIR
  names: [CLAUDE.md, rules, skills, agents, commands]
