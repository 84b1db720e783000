"""Made-up conversations through a relay, and the defences that a relay can apply to them."""

from dataclasses import replace

import numpy as np

from quietarm._checks import number, positive, whole
from quietarm.audit.links.log import MessageLog
from quietarm.errors import InvalidInput

_RESEND_SECONDS = 1.0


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
    present = set(log.members)
    return log, [(a, b) for a, b in names[links].tolist() if a in present and b in present]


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


def padded(log: MessageLog) -> MessageLog:
    """The same messages, each as large as the largest."""
    return replace(log, sizes=np.full_like(log.sizes, log.sizes.max()))


def scheduled(log: MessageLog, interval: float, *, cell: float | None = None) -> MessageLog:
    """Messages wait for the next tick, and travel together.

    With `cell`, every member moves exactly that many bytes at every tick: filler when there is
    less to send, while anything more waits its turn.
    """
    ticks = np.ceil(log.seconds / positive(interval, "interval"))
    if cell is None:
        return replace(log, seconds=ticks * interval)
    times = np.arange(ticks.min(), ticks.max() + 1) * interval
    who = np.tile(np.arange(len(log.members)), len(times))
    sizes = np.full(len(who), positive(cell, "cell"))
    return MessageLog(log.members, who, np.repeat(times, len(log.members)), sizes)
