# aider. It has no hook, so it runs no command. Its edits are made to ask the judge.
providers: [anthropic, openai]
install:
  python: "3.12"
  packages: [aider-chat==0.86.2]
commands:
  unattended: [/opt/jevbox/settings/start, unattended]
  continue_unattended: [/opt/jevbox/settings/start, unattended, --restore-chat-history]
  interactive: [/opt/jevbox/settings/start, interactive]
  continue_interactive: [/opt/jevbox/settings/start, interactive, --restore-chat-history]
  model: ["--model={model}"]
env:
  ANTHROPIC_BASE_URL: "{anthropic_url}"
  OPENAI_BASE_URL: "{openai_url}/v1"
settings:
  /opt/jevbox/settings:
    start: |
      #!/opt/jevbox/agent/bin/python -I
      import contextlib, os, sys

      sys.path.append("/opt/jevbox")
      import jevbox_agent
      jevbox_agent.prepare_litellm()
      import git
      from aider import args, coders, io, main, models, repomap

      # No flag keeps it from reading .aider.conf.yml, .env and the model settings.
      main.get_parser = lambda files, root: args.get_parser([], root)
      main.load_dotenv_files = main.generate_search_path_list = lambda *_: []
      for name in [name for name in os.environ if name.startswith("AIDER_")]:
          del os.environ[name]
      git.GitDB = git.GitCmdObjectDB # the other cannot find the sandbox's shared objects
      repomap.RepoMap.TAGS_CACHE_DIR = "/tmp/aider-tags"
      models.ModelInfoManager._update_cache = lambda self: None  # litellm has its own price list

      def allowed_to_edit(self, path, allowed=coders.Coder.allowed_to_edit):
          if why := jevbox_agent.refusal("Write", file_path=self.abs_root_path(path)):
              raise ValueError(why)  # aider shows the model this, and asks again
          return allowed(self, path)

      def write_text(self, path, content, *rest, write=io.InputOutput.write_text, **options):
          write(self, path, content, *rest, **options)
          if said := jevbox_agent.snapshot("Write", file_path=str(path)):
              raise ValueError(said)

      coders.Coder.allowed_to_edit, io.InputOutput.write_text = allowed_to_edit, write_text
      flags = """--no-suggest-shell-commands --no-auto-lint --no-auto-test --no-auto-commits
          --no-dirty-commits --no-gitignore --no-detect-urls --no-check-update --no-analytics
          --no-show-release-notes --no-show-model-warnings --disable-playwright
          --chat-history-file=/home/sandbox/.aider-history/chat.md
          --input-history-file=/home/sandbox/.aider-history/input""".split()
      mode, *given = sys.argv[1:]
      if mode == "interactive":
          sys.exit(main.main([*flags, *given]))
      with contextlib.redirect_stdout(sys.stderr):
          flags += ["--yes-always", "--no-pretty", "--no-fancy-input", "--no-stream"]
          coder = main.main([*flags, *given], return_coder=True)
          if not isinstance(coder, coders.Coder):
              sys.exit(1)
          reply = coder.run(with_message=" " + sys.stdin.read())  # a leading / or ! is a command
      if not reply:
          sys.exit("aider got no reply from the model.")
      print(reply)
state: [.aider-history]
