"""Measures jevbox beside its peers, in one run and on one image, and prints Markdown tables."""

from benchmarks import session, tables
from benchmarks.peers import agents, latency, startup
from benchmarks.peers.field import PEERS, Field

BENCHMARKS = {
    "echo": latency.echo,
    "start": latency.start,
    "run": agents.run,
    "cost": agents.cost,
    "long": agents.long,
    "cli": startup.cli,
}


def main() -> None:
    flags = session.flags(__doc__, BENCHMARKS, "--only")
    with session.scratch(flags.quick) as scratch:
        field = Field(scratch, flags.quick)
        try:
            targets = [target for name in flags.names for target in BENCHMARKS[name](field)]
        finally:
            field.sweep()
    peers = f"Peers: {', '.join(f'`{peer}`' for peer in PEERS)}."
    tables.show("Targets", peers, ["", "Target", "Measured", "Result"], targets)


if __name__ == "__main__":
    main()
