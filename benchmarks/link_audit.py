"""The link audit's top-10 hit rates on generated logs, and its peak memory."""

import resource
import sys

from benchmarks.common import print_table
from quietarm.audit.links import MessageLog, audit_links, relayed_conversations
from quietarm.audit.links.findings import COLD, PLAIN, PLAIN_BEST
from quietarm.audit.links.traffic import defended, federation_messages


def row(name: str, log: MessageLog, links: list[tuple[str, str]]) -> list[str]:
    findings = audit_links(log, links=links)
    rates, leak = findings.hit_rates(), findings.volume_leak()
    shown = [f"{rates[key]:.1%}" for key in (findings.attack, COLD, PLAIN_BEST, PLAIN, "chance")]
    return [name, *shown, "–" if leak is None else f"{leak:.2f}"]


def main() -> None:
    log, links = relayed_conversations(seed=1)
    rows = [row("Two partners on average (target: 90%)", log, links)]
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    rows += [
        row("One partner", *relayed_conversations(partners=1, seed=1)),
        row("Four partners", *relayed_conversations(partners=4, seed=1)),
        row("Two, padded", defended(log, pad=True), links),
        row("Two, sent every 5 s", defended(log, every=5), links),
        row("Two, padded and every 5 s (target: chance)", defended(log, pad=True, every=5), links),
        row("FedUCB, 60 sites", *federation_messages(policy="feducb", seed=1)),
        row("Default federation, 60 sites", *federation_messages(seed=1)),
    ]
    header = ["Log", "The audit", "COLD", "Plain, best bins", "Plain, 1 ms", "Chance"]
    print_table([*header, "Bytes against partners"], rows)
    print(f"\nPeak memory for the first row: {peak / 1e9:.2f} GB (target: under 2 GB)")


if __name__ == "__main__":
    main()
