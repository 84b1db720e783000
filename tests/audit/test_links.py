import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from quietarm.audit.links import MessageLog, audit_links, correlate, relayed_conversations
from quietarm.audit.links.correlate import TrafficFeatures
from quietarm.audit.links.findings import BY_SIZE, COLD, PLAIN
from quietarm.audit.links.traffic import defended
from quietarm.audit.links.wavelets import entropy_depth, signals_of, weighted_levels
from quietarm.errors import InvalidInput


@pytest.fixture(scope="module")
def chat():
    return relayed_conversations(200, seconds=300, seed=3)


@pytest.mark.parametrize("depth", [1, 4, 7])
@pytest.mark.parametrize("messages", [40, 3000])
def test_sparse_cold_equals_a_dense_transform(depth, messages):
    random = np.random.default_rng(depth)
    who, slot = random.integers(6, size=messages), random.integers(512, size=messages)
    slot[:2], size = (0, 511), random.integers(1, 500, messages)
    dense = np.zeros((6, 512))
    np.add.at(dense, (who, slot), size)
    approximation, *details = pywt.wavedec(dense, "haar", level=depth)
    stretched = [np.repeat(approximation, 2 ** (depth - 1), axis=1)] + [
        np.repeat(detail, 2 ** (depth - j), axis=1) for j, detail in enumerate(details, 1)
    ]
    features = TrafficFeatures(
        weighted_levels(signals_of(MessageLog.of(who, slot, size), 1.0), depth)
    )
    assert features.correlations(slice(None)) == pytest.approx(np.corrcoef(np.hstack(stretched)))


@pytest.mark.parametrize("level", [3, 8])
def test_entropy_picks_the_level_at_which_messages_merge(level):
    times = [start + gap for start in (0, 4096, 9216) for gap in (0, 2 ** (level - 1))]
    log = MessageLog.of(["a"] * 6 + ["b"] * 6, times * 2, [900, 800, 100, 10, 10, 100] * 2)
    assert entropy_depth(signals_of(log, 1.0)) == level


def test_partners_are_found_where_plain_correlation_fails(chat):
    findings = audit_links(chat[0], links=chat[1])
    rates = findings.hit_rates()
    assert findings.attack == BY_SIZE
    assert rates[BY_SIZE] > 0.9 and rates[COLD] > 10 * rates["chance"] and rates[PLAIN] < 0.15
    listed = findings.candidates()
    found = [b in listed[a] for link in chat[1] for a, b in (link, link[::-1])]
    assert np.mean(found) == pytest.approx(rates[BY_SIZE], abs=0.02)


def test_the_true_links_do_not_change_the_candidates(chat):
    assert audit_links(chat[0]).candidates() == audit_links(chat[0], links=chat[1]).candidates()


def test_blocks_do_not_change_the_candidates(chat, monkeypatch):
    whole = audit_links(defended(chat[0], pad=True)).candidates()
    monkeypatch.setattr(correlate, "_CELLS", 30_000)
    assert audit_links(defended(chat[0], pad=True)).candidates() == whole


def test_padding_alone_is_not_enough(chat):
    findings = audit_links(defended(chat[0], pad=True), links=chat[1])
    assert findings.attack == COLD and findings.hit_rates()[COLD] > 0.7


def test_padding_on_a_schedule_leaves_only_chance(chat):
    findings = audit_links(defended(chat[0], pad=True, every=2.0), links=chat[1])
    assert list(findings.hit_rates().values()) == pytest.approx([10 / 199] * 4)
    assert findings.volume_leak() == 0


def test_ties_do_not_follow_the_order_of_names():
    log = MessageLog.of([f"m{i:03d}" for i in range(100)] * 2, np.repeat([0, 9], 100), [5] * 200)
    assert len({tuple(row) for row in audit_links(log, top=3).candidates().values()}) > 90


@given(
    st.lists(
        st.tuples(st.sampled_from("abcde"), st.floats(-1e4, 1e4), st.floats(0, 1e12)), max_size=12
    ),
    st.integers(1, 9),
)
def test_any_small_log_gives_ranked_lists_of_others(rows, top):
    log = MessageLog.of(*zip(*rows, ("a", 0, 0), ("b", 0, 0), strict=True))
    findings = audit_links(log, top=top)
    assert np.isfinite(findings.rankings[findings.attack].scores).all()
    for member, listed in findings.candidates().items():
        assert len(set(listed) - {member}) == len(listed) == min(top, len(log.members) - 1)


def test_the_generator_delays_and_loses_messages():
    whole, links = relayed_conversations(50, partners=3, loss=0, seed=1)
    assert len(links) == 75
    assert np.all(np.diff(whole.seconds) >= 0)
    slow = relayed_conversations(50, partners=3, loss=0, delay=20, seed=1)[0]
    assert slow.seconds.mean() - whole.seconds.mean() == pytest.approx(19.75 / 2.4, rel=0.1)
    lossy = relayed_conversations(50, partners=3, loss=1, seed=1)[0]
    assert sorted(lossy.sizes) != sorted(whole.sizes)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((["a", "a"], [0, 1], [1, 1]), "at least two"),
        ((["a", "b"], [0, np.nan], [1, 1]), "times"),
        ((["a", "b"], [0, 1], [1, -1]), "negative"),
    ],
)
def test_bad_logs_are_refused(columns, message):
    with pytest.raises(InvalidInput, match=message):
        MessageLog.of(*columns)


def test_links_must_name_members(chat):
    with pytest.raises(InvalidInput, match="'nobody', who is not in the log"):
        audit_links(chat[0], links=[("m001", "nobody")])
