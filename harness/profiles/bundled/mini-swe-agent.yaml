# mini-swe-agent, with its own prompts, and an environment class that asks the hook.
providers: [anthropic, openai]
install:
  python: "3.12"
  packages: [mini-swe-agent==2.4.6]
commands:
  unattended: [/opt/jevbox/settings/start]
  continue_unattended: [/opt/jevbox/settings/start, --continue]
  interactive: [/opt/jevbox/settings/start, --interactive, "{options}", --, "{prompt}"]
  continue_interactive:
    [/opt/jevbox/settings/start, --interactive, --continue, "{options}", --, "{prompt}"]
  model: ["--model={model}"]
env:
  ANTHROPIC_BASE_URL: "{anthropic_url}"
  OPENAI_BASE_URL: "{openai_url}/v1"
  MSWEA_GLOBAL_CONFIG_DIR: /opt/jevbox/settings # where nobody can leave a .env
  MSWEA_SILENT_STARTUP: "1"
settings:
  /opt/jevbox/settings:
    start: |
      #!/opt/jevbox/agent/bin/python -I
      import argparse, contextlib, json, pathlib, shlex, sys

      parser = argparse.ArgumentParser("mini-swe-agent")
      parser.add_argument("task", nargs="?")
      parser.add_argument("--model", required=True, help="such as anthropic/NAME or openai/NAME")
      parser.add_argument("--config", "-c", action="append", default=[], help="KEY=VALUE or a file")
      parser.add_argument("--interactive", action="store_true")
      parser.add_argument("--continue", action="store_true", dest="continuing")
      args = parser.parse_args()

      sys.path.append("/opt/jevbox")
      import jevbox_agent
      jevbox_agent.prepare_litellm()
      from minisweagent.agents import get_agent_class
      from minisweagent.config import builtin_config_dir, get_config_from_spec
      from minisweagent.environments.local import LocalEnvironment
      from minisweagent.models import get_model
      from minisweagent.utils.serialize import recursive_merge

      trajectory = pathlib.Path.home() / ".mini-swe-agent/trajectory.json"
      earlier = []
      if args.continuing:
          with contextlib.suppress(OSError, ValueError):  # a kill may have cut it short
              earlier = json.loads(trajectory.read_bytes())["messages"]
          while earlier and earlier[-1].get("role") in ("exit", "assistant"):  # an unanswered call
              earlier.pop()

      class Judged(LocalEnvironment):
          def execute(self, action, *rest, **options):
              command = action.get("command", "")
              if command.strip() == "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT":  # how it finishes
                  return super().execute(action)
              if why := jevbox_agent.refusal("Bash", command=command):
                  return {"output": why, "returncode": 126, "exception_info": ""}
              try:  # the judge read it as bash, and not as sh
                  in_bash = {"command": shlex.join(["exec", "bash", "-c", command])}
                  result = super().execute(in_bash, *rest, **options)
              finally:
                  said = jevbox_agent.snapshot("Bash", command=command)
              return result | {"output": result["output"] + said}

      class Continuing(get_agent_class("interactive" if args.interactive else "default")):
          def step(self):
              if earlier:
                  self.messages = [*earlier, self.model.format_message(role="user", content=task)]
                  earlier.clear()
              return super().step()

      ours = {
          "agent": {"mode": "yolo", "cost_limit": 0, "output_path": trajectory},  # jevbox has the budget
          "model": {"cost_tracking": "ignore_errors"},
          "environment": {"timeout": 120},
      }
      config = recursive_merge(
          get_config_from_spec(builtin_config_dir / "mini.yaml"),
          ours,
          *map(get_config_from_spec, args.config),
      )
      task = args.task or (input("Task: ") if args.interactive else sys.stdin.read())
      model = get_model(args.model, config["model"])
      agent = Continuing(model, Judged(**config["environment"]), **config["agent"])
      try:
          with contextlib.redirect_stdout(sys.stdout if args.interactive else sys.stderr):
              ended = agent.run(task)
      except Exception as error:
          sys.exit(f"mini-swe-agent failed: {error}")
      if ended["exit_status"] != "Submitted":
          sys.exit(f"mini-swe-agent stopped: {ended['exit_status']}")
      said = [each["content"] for each in agent.messages if each.get("role") == "assistant"]
      print(ended["submission"] or said[-1] or "")
state: [.mini-swe-agent]
