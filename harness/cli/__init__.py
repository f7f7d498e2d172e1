"""The `jevbox` command. Nothing is imported until `main` is there to catch Ctrl-C."""


def main() -> None:
    try:
        from harness.cli.process import run

        run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
