description: Any command, but for those that throw the work away or cannot succeed in a sandbox.
shell:
  allowed_prefixes: ["*"]
  denied:
    - prefix: sudo
      reason: The sandbox has no root. Run the command without sudo.
    - prefix: git push
      reason: Changes leave the sandbox as a patch. Edit the files and finish.
    - prefix: git reset --hard
      reason: It would discard every edit so far. Restore the files that you mean, by name.
cases:
  - {command: "cd src && $EDITOR app.py", expect: allow}
  - {command: "git stash && pytest; git stash pop", expect: allow}
  - {command: "git checkout -- src/app.py", expect: allow}
  - {command: "git reset --soft HEAD~1", expect: allow}
  - {command: "git -C src reset --hard HEAD", expect: deny}
  - {command: "pytest && git push origin main", expect: deny}
  - {command: "echo x > .claude/settings.json", expect: deny}
