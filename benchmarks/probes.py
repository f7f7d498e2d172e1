"""What repeats, probes and review add to `jevbox verify`.

    python -m benchmarks.probes CHECKOUT PATCH [-- TEST COMMAND]

The patch is verified in turn by jevbox as it is, and by jevbox with those three taken out, which
leaves one run of the suite on each side. A first run, which may build the image, is not counted.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

WHOLE = "from harness.cli import main; main()"
BARE = f"""
from harness.verify import probes, suite, verdict
suite.REPEATS = 0
probes._SLOW = float("inf")
probes.Probing.run = lambda *_: None
verdict.review = lambda *_: []
{WHOLE}
"""


def seconds(program: str, words: list[str]) -> float:
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    result = json.loads(done.stdout)
    if result["outcome"] != "verified":
        sys.exit(f"{result['outcome']}: {result['reason']}")
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout")
    parser.add_argument("patch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("command", nargs="*", help="the test command, if it is not detected")
    args = parser.parse_args()
    words = ["verify", args.patch, "--json", "--no-apply", "--workspace", args.checkout]
    words += ["--", *args.command] if args.command else []
    seconds(WHOLE, words)
    rounds = [(seconds(BARE, words), seconds(WHOLE, words)) for _ in range(args.rounds)]
    bare, whole = map(statistics.median, zip(*rounds, strict=True))
    print(f"without: {bare:.1f} s, with: {whole:.1f} s, added: {whole / bare - 1:.0%}")


if __name__ == "__main__":
    main()
