"""Carry out tasks side by side, ten minutes each: python several_at_once.py TASK.yaml..."""

import asyncio
import sys
from contextlib import suppress

import harness


async def carry_out(task: str) -> None:
    async with harness.AsyncRun(harness.start(task)) as run:
        with suppress(TimeoutError):  # the run is then cancelled, and keeps its patch
            await asyncio.wait_for(run.run(), 600)
        print(task, run.result.outcome)


async def main() -> None:
    await asyncio.gather(*map(carry_out, sys.argv[1:]))


if len(sys.argv) < 2:
    sys.exit(__doc__)
asyncio.run(main())
