"""Made-up logs, of a relay or of a federation, and the defences that can be applied to them."""

from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._checks import number, positive, whole
from quietarm.audit.links.log import MessageLog
from quietarm.errors import InvalidInput

_RESEND_SECONDS = 1.0
_MOST_MESSAGES = 50_000_000


def relayed_conversations(
    members: int = 1_000,
    *,
    seconds: float = 600.0,
    partners: float = 2.0,
    delay: float = 0.25,
    loss: float = 0.05,
    seed: int = 0,
) -> tuple[MessageLog, list[tuple[str, str]]]:
    """A relay's log and the true links, with `partners` partners a member on average.

    Each pair talks in bursts. The relay holds each message for a random time with mean `delay`, so
    messages overtake each other. A share `loss` is lost on the way out: half of these are sent
    again, and logged twice, and half never appear. Members also exchange traffic with the relay
    alone, a fifth as much again.
    """
    members, seconds = whole(members, "members", least=2), positive(seconds, "seconds")
    if not 1 <= number(partners, "partners") <= max(members / 2, 1):
        raise InvalidInput(f"partners is {partners:g}. Choose from 1 to half of the members.")
    if not 0 <= number(loss, "loss") <= 1:
        raise InvalidInput(f"loss is {loss:g}. It is a share, from 0 to 1.")
    _check_size(members * partners * max(seconds, 120) / 16, "Ask for fewer members or seconds.")
    random = np.random.default_rng(whole(seed, "seed", least=0))
    links = _links(members, partners, random)
    link, sent = _talk(len(links), seconds, random)
    side = random.integers(2, size=len(link))
    sender, receiver = links[link, side], links[link, 1 - side]
    size = _sizes(len(link), random)
    passed = sent + positive(delay, "delay") * random.lognormal(-0.5, 1.0, len(link))
    fate = random.random(len(link))
    logged, resent = fate >= loss / 2, (fate >= loss / 2) & (fate < loss)
    idle = 2 * len(link) // 5
    rows = [
        (sender, sent, size),
        (receiver[logged], passed[logged], size[logged]),
        (receiver[resent], passed[resent] + _RESEND_SECONDS, size[resent]),
        (
            random.integers(members, size=idle),
            random.uniform(0, seconds, idle),
            _sizes(idle, random),
        ),
    ]
    who, times, sizes = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.argsort(times)
    names = np.array([f"m{index:0{len(str(members - 1))}d}" for index in range(members)])
    log = MessageLog.of(names[who[order]].tolist(), times[order].round(3), sizes[order])
    return log, _logged(log, names[links].tolist())


def _links(members: int, partners: float, random: np.random.Generator) -> np.ndarray:
    """Pair everyone off, then add random links."""
    order = random.permutation(members).tolist()
    links = {frozenset((order[i], order[(i + 1) % members])) for i in range(0, members, 2)}
    while len(links) < round(members * partners / 2):
        links.add(frozenset(random.choice(members, 2, replace=False).tolist()))
    return np.array(sorted(sorted(link) for link in links))


def _talk(links: int, seconds: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each message's link and time: a burst every two minutes, of six messages 4 s apart."""
    bursts = np.maximum(random.poisson(seconds / 120, links), 1)
    lengths = random.geometric(1 / 6, bursts.sum())
    clock = np.cumsum(random.exponential(4.0, lengths.sum()))
    starts = random.uniform(0, seconds, len(lengths)) - clock[np.cumsum(lengths) - lengths]
    link = np.repeat(np.repeat(np.arange(links), bursts), lengths)
    return link, (clock + np.repeat(starts, lengths)) % seconds


def _sizes(count: int, random: np.random.Generator) -> np.ndarray:
    return np.minimum(60 + random.lognormal(4.0, 0.8, count), 1_500).round()


def defended(log: MessageLog, *, pad: bool = False, every: float | None = None) -> MessageLog:
    """The log if messages are padded to the largest size, or wait for a tick `every` so often.

    With both, each member moves exactly one such message at every tick: filler when there is
    nothing to send, while anything more waits its turn.
    """
    if pad:
        log = replace(log, sizes=np.full_like(log.sizes, log.sizes.max()))
    if every is None:
        return log
    ticks, members = np.ceil(log.seconds / positive(every, "every")), len(log.members)
    if not pad:
        return replace(log, seconds=ticks * every)
    _check_size(np.ptp(ticks) * members, "Lengthen the schedule's step.")
    times = np.arange(ticks.min(), ticks.max() + 1) * every
    who = np.tile(np.arange(members), len(times))
    return MessageLog(log.members, who, times.repeat(members), np.full(len(who), log.sizes[0]))


def _check_size(messages: float, remedy: str) -> None:
    if messages > _MOST_MESSAGES:
        raise InvalidInput(f"That log would have {messages:.2g} messages, too many. {remedy}")


def federation_messages(
    sites: int = 60, *, policy: str = "auto", seed: int = 0
) -> tuple[MessageLog, list[tuple[str, str]]]:
    """What the sites of a simulated private federation send, and the links between them.

    The sites form a small world, where each talks to its neighbours and decides once a second.
    """
    import networkx as nx

    from quietarm.privacy.settings import Privacy
    from quietarm.simulate.contextual.problems import Sphere
    from quietarm.simulate.contextual.run import run_once

    sites, seed = whole(sites, "members", least=5), whole(seed, "seed", least=0)
    graph = nx.connected_watts_strogatz_graph(sites, 4, 0.3, seed=seed)
    # A lower regulariser and threshold give FedUCB many syncs, at times that its data sets.
    options = {"shift": 0.01, "threshold": 5, "syncs": 64} if policy == "feducb" else None
    problem = Sphere(sites=sites, horizon=2_000, dim=5)
    run = run_once(
        problem,
        privacy=Privacy(1.0),
        policy=policy,
        graph=graph,
        hops=1,
        options=options,
        seed=seed,
    )
    decisions, senders, sizes = run.traffic.log()
    log = MessageLog.of([f"site{sender}" for sender in senders], decisions / sites, sizes)
    return log, _logged(log, [(f"site{a}", f"site{b}") for a, b in graph.edges])


def _logged(log: MessageLog, links: list[Any]) -> list[tuple[str, str]]:
    """The links whose ends both appear in the log."""
    present = set(log.members)
    return [(a, b) for a, b in links if a in present and b in present]
