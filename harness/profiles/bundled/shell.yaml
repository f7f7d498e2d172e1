# A person's bash. The container confines its commands; the policy's shell rules do not judge them.
commands:
  unattended: [bash, -c, 'eval -- "$(cat)"', bash]
  interactive: [bash, --rcfile, /opt/jevbox/settings/bashrc, "{options}", -i]
settings:
  /opt/jevbox/settings:
    bashrc: |
      HISTFILE=~/.history/bash
      PS1='\[\e[1;36m\](jevbox)\[\e[0m\] \w \$ '
      _jevbox_snapshot() {
          local said
          history -a
          said=$(/opt/jevbox/hook 2>&1 <<<'{"hook_event_name": "Prompt"}')
          [[ -z $said ]] || printf '%s\n' "$said"
      }
      PROMPT_COMMAND=_jevbox_snapshot
state: [.history]
