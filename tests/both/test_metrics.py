"""Metrics, guardrails and the exact readout, on every kind of bandit."""

import json
import time

import numpy as np
import pandas as pd
import pytest

import quietarm as qa
from benchmarks.servers import CALLER, OPERATOR
from quietarm.live.status import status_of
from tests.both.campaign import DAY, START, decide, decide_many, start

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
METRICS = {"revenue": (0, 100), "bleed": (0, 1)}


def trial(kind, **changes):
    return start(kind, **{"holdout": 0.5, "metrics": METRICS, "budget": 10**6} | changes)


def treat(bandit, count, bleeds=(0.0, 0.0), revenue=(0.0, 0.0), **arguments):
    """Each pair is for the campaign and the holdout. Gives the arms, and who is held out."""
    ids, arms, held = decide_many(bandit, count, **arguments)
    luck = np.random.default_rng(ids[0]).random(count)
    metrics = {"bleed": luck < np.take(bleeds, held), "revenue": np.take(revenue, held)}
    bandit.feedback_many(ids, np.zeros(count), metrics=metrics)
    return arms, np.array(held)


def test_a_metric_is_compared_with_the_holdouts(kind):
    bandit = trial(kind)
    assert bandit.readout().metrics["revenue"] == (None, -100, 100)
    treat(bandit, 6000, bleeds=(0.3, 0.1), revenue=(30, 50))
    bandit.finish()
    revenue, bleed = map(bandit.readout().metrics.get, ("revenue", "bleed"))
    assert -23 < revenue.low < -20 < revenue.high < -17
    assert 0.15 < bleed.low < 0.2 < bleed.high < 0.25


def test_the_policy_does_not_learn_from_metrics(kind):
    plain, harmful = trial(kind), trial(kind)
    for _ in range(4):
        assert treat(plain, 400)[0] == treat(harmful, 400, bleeds=(1, 0), revenue=(90, 0))[0]


def test_the_guarantee_shows_what_metrics_take(kind):
    guarantee = trial(kind, guardrails={"bleed": 0.01}).guarantee
    taken = {
        name: sum(x.epsilon for x in guarantee.mechanisms if name in x.purpose) for name in METRICS
    }
    assert guarantee.epsilon == 5 and taken["bleed"] == pytest.approx(3 * taken["revenue"])
    assert sum(x.epsilon for x in guarantee.holdout_mechanisms) == pytest.approx(5)
    assert "metric bleed" in str(guarantee)


@pytest.mark.parametrize(
    "given",
    [
        {"revenue": [5, 0, 7]},
        {"revenue": np.array([5, 0, 7]), "bleed": 0},
        [{"revenue": 5}, None, {"revenue": 7, "bleed": False}],
        pd.DataFrame({"revenue": [5, 0, 7]}),
    ],
)
def test_a_batch_takes_metrics_in_any_form(kind, given):
    bandit = trial(kind, log=True)
    ids = decide_many(bandit, 3)[0]
    bandit.feedback_many(ids, [0, 0, 0], metrics=given)
    bandit.feedback(ids[0], 0, metrics={"revenue": 5})  # the same again
    bandit.feedback(ids[1], 0)
    with pytest.raises(qa.InvalidInput, match="different feedback"):
        bandit.feedback(ids[2], 0, metrics={"revenue": 8})
    assert bandit.operator_log()["metric.revenue"].to_list() == [5, 0, 7]


def test_bad_metrics_are_refused_by_name_and_lose_nothing(kind):
    bandit = trial(kind)
    ids = decide_many(bandit, 3)[0]
    with pytest.raises(qa.InvalidInput, match=r"'revenu', which is no declared metric.*revenue"):
        bandit.feedback(ids[0], 1, metrics={"revenu": 1})
    with pytest.raises(qa.InvalidInput, match="'x', which is no declared metric"):
        bandit.feedback_many(ids, [0, 0, 0], metrics={"x": [1, 2, 3]})
    with pytest.raises(qa.InvalidInput, match="2 values for 3 rows"):
        bandit.feedback_many(ids, [0, 0, 0], metrics={"bleed": [1, 0]})
    assert bandit.progress().open == 3
    with pytest.raises(qa.InvalidInput, match=r"metrics\['bleed'\]\[1\]") as refusal:
        bandit.feedback_many(ids, [0, 0, 0], metrics={"bleed": [1, None, 0]})
    assert list(refusal.value.refused) == [ids[1]] and bandit.progress().open == 1
    with pytest.raises(qa.InvalidInput, match="'bleed', which is no declared metric"):
        (plain := start(kind)).feedback(decide(plain).id, 1, metrics={"bleed": 1})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"holdout": None}, "metrics needs a holdout"),
        ({"holdout": None, "guardrails": {"bleed": 0.1}}, "guardrails needs a holdout"),
        ({"guardrails": {"blead": 0.1}}, "'blead', which is no declared metric"),
        ({"guardrails": {"bleed": 1}}, "only runs from 0 to 1"),
        ({"guardrails": {"bleed": -0.1}}, r"guardrails\['bleed'\]"),
        ({"metrics": {"reward": (0, 1)}}, "cannot have the name 'reward'"),
        ({"metrics": {"pulse": (40, 200)}}, "left out counts as 0"),
        ({"metrics": {str(n): (0, 1) for n in range(21)}}, "limit of 20"),
        ({"per_person": {"cost": 10, "blead": 1}}, "A key of per_person"),
    ],
)
def test_bad_settings_are_refused_by_name(kind, changes, cause):
    with pytest.raises(qa.InvalidInput, match=cause):
        trial(kind, **changes)


def test_a_device_s_noise_does_not_cover_metrics():
    with pytest.raises(qa.InvalidInput, match="metrics cannot be used with LocalPrivacy"):
        trial("budgeted", privacy=qa.LocalPrivacy(1.0))


def test_harm_halts_the_campaign_until_the_operator_resumes_it(kind, anywhere):
    bandit = trial(kind, guardrails={"bleed": 0.01}, store=anywhere)
    treat(bandit, 500, bleeds=(0.4, 0))
    if anywhere:
        bandit.close()
        bandit = type(bandit).reopen(anywhere)
    progress, before = bandit.progress(), bandit.operator_readout().outcomes
    assert progress.halted and progress.breached == bandit.readout().breached == ("bleed",)
    assert "halted after 500 decisions, as bleed is higher" in progress.warnings[0]
    people = list(range(600))
    arms, held = treat(bandit, 600, bleeds=(1, 1), people=people)
    assert set(arms) == {"none"} and not held.any() and bandit.progress().halted
    assert bandit.operator_readout().outcomes == before and not bandit.held_about(1).visits
    assert (view := bandit.operator_view()).unlearnt == view.returned == 0
    if kind != "budgeted":
        assert bandit.probabilities(contexts=[[0.5]]).tolist() == [[1, 0, 0]]

    bandit.resume()
    assert set(treat(bandit, 600, people=people)[0]) > {"none"}
    assert not bandit.progress().halted and bandit.readout().metrics["bleed"].low > 0.01
    assert "the operator has resumed it" in bandit.readout().notes[0]
    treat(bandit, 600, bleeds=(0.6, 0))
    assert bandit.progress().halted
    bandit.close()


@pytest.mark.parametrize("jump", [False, True])
def test_harm_from_before_a_resume_does_not_halt_it_again(kind, jump):
    """With a `jump` of the clock, decisions from before and after the halt close in one call."""
    now = [START]
    bandit = trial(kind, guardrails={"bleed": 0.01}, deadline=5.5 * DAY, clock=lambda: now[0])

    def days(count, harm):
        for _ in range(count):
            treat(bandit, 500, bleeds=(harm, 0))
            now[0] += DAY
        return bandit.progress().halted

    assert days(7, 0.5)
    bandit.resume()
    assert not days(2, 0)
    now[0] += 10 * DAY * jump
    assert not days(12, 0)
    assert days(16, 0.5)


def test_unanswered_decisions_of_a_halt_blind_nothing(kind, anywhere):
    bandit = trial(kind, guardrails={"bleed": 0.01}, store=anywhere)
    for counted in 1000, 2000:
        treat(bandit, 1000, bleeds=(0.5, 0))
        assert bandit.progress().halted
        ids = decide_many(bandit, 3000)[0]
        bandit.feedback_many(ids[9::10], np.zeros(300))
        exact = bandit.operator_readout()
        assert exact.covered.decisions == counted
        assert 0.4 < exact.metrics["bleed"].low < exact.metrics["bleed"].high < 0.6
        bandit.resume()
    bandit.close()


def test_the_final_interval_after_a_halt_allows_for_it(kind):
    widths = []
    for limit in 0.01, 0.9:
        treat(bandit := trial(kind, guardrails={"bleed": limit}), 500, bleeds=(0.5, 0.1))
        bandit.finish()
        readout = bandit.readout()
        assert ("results decided when" in " ".join(readout.notes)) == (limit == 0.01)
        widths.append(readout.metrics["bleed"].high - readout.metrics["bleed"].low)
    assert widths[0] > 1.25 * widths[1]


def test_a_rise_within_the_limit_or_a_fall_halts_nothing(kind):
    for bleeds in (0.25, 0.1), (0.0, 0.6):
        bandit = trial(kind, guardrails={"bleed": 0.2})
        for _ in range(8):
            treat(bandit, 500, bleeds=bleeds)
        assert not bandit.progress().halted


def test_a_halt_overrules_the_offer_that_a_person_already_has(kind):
    bandit = trial(kind, guardrails={"bleed": 0.01}, returning="same")
    assert set(decide_many(bandit, 20, people=range(20))[1]) > {"none"}
    treat(bandit, 500, bleeds=(0.6, 0))
    assert set(decide_many(bandit, 20, people=range(20))[1]) == {"none"}


def test_resuming_needs_guardrails(kind):
    with pytest.raises(qa.InvalidInput, match="no guardrails"):
        trial(kind).resume()


def test_those_who_answer_first_do_not_halt_it_and_the_operator_is_told(kind):
    """Equally many bleed in both groups, but only in the holdout do the others say so."""
    bandit = trial(kind, guardrails={"bleed": 0.01})
    for _ in range(6):
        ids, _, held = map(np.array, decide_many(bandit, 500))
        bleeds = ids % 5 == 0
        told = bleeds | held
        bandit.feedback_many(ids[told], 0 * ids[told], metrics={"bleed": bleeds[told]})
    assert not bandit.progress().halted
    assert "guardrail on bleed may miss harm" in bandit.progress().warnings[0]


def test_with_a_deadline_metrics_wait_for_it_and_erasure_takes_them(kind, anywhere):
    now = [START]
    bandit = trial(kind, deadline=DAY, clock=lambda: now[0], store=anywhere, privacy=None)
    ids, _, held = decide_many(bandit, 200, people=range(200))
    bandit.erase(1)
    bandit.feedback_many(ids[:100], [1] * 100, metrics={"revenue": 10})
    bandit.erase(0)
    assert bandit.operator_readout().outcomes["revenue"].campaign is None
    now[0] += 2 * DAY
    found, held = bandit.operator_readout().outcomes["revenue"], np.array(held)
    counted = 10 * np.isin(range(200), range(2, 100))
    assert (found.campaign, found.holdout) == pytest.approx(
        (counted[~held].mean(), counted[held].mean())
    )
    bandit.close()


def test_events_add_up_their_metrics(kind, anywhere):
    now = [START]
    bandit = trial(kind, deadline=DAY, clock=lambda: now[0], store=anywhere, log=True)
    decide_many(bandit, 2, people=["a", "b"])
    for events in [1, 2], [2, 3]:
        given = {"people": ["a", "a"], "rewards": 1, "at": [START + 5] * 2, "events": events}
        bandit.feedback_events(**given, metrics={"revenue": [40, 40]})
    with pytest.raises(qa.InvalidInput, match="no declared metric"):
        bandit.feedback_events(**given, metrics={"x": 1})
    now[0] += 2 * DAY
    bandit.finish()
    assert bandit.operator_log()["metric.revenue"].to_list() == [120, 0]
    removed = {
        name: (x.clipped, x.removed_in_campaign + x.removed_in_holdout)
        for name, x in bandit.operator_readout().outcomes.items()
    }
    assert removed == {"reward": (1, 2), "revenue": (1, 20), "bleed": (0, 0)}
    bandit.close()


def test_a_persons_many_visits_stay_within_their_cap(kind):
    bandit = trial(kind, per_person={"cost": 20, "revenue": 150, "bleed": 1})
    for _ in range(3):
        treat(bandit, 40, bleeds=(1, 1), revenue=(80, 80), people=[*range(10)] * 4)
    outcomes = bandit.operator_readout().outcomes
    assert outcomes["revenue"].campaign == pytest.approx(150 / 12, rel=1e-4)
    assert outcomes["bleed"].holdout == pytest.approx(1 / 12)
    assert outcomes["bleed"].clipped == 110 and outcomes["bleed"].unclipped_lift == pytest.approx(0)
    moved = {x.sensitivity / 2**20 for x in bandit.guarantee.mechanisms if "revenue" in x.purpose}
    assert moved.pop() == pytest.approx(2 * 1.5, rel=1e-4) and not moved


def test_visits_beyond_the_guarantee_reach_no_metric(kind):
    bandit = trial(kind, privacy=qa.Privacy(5.0, visits=2))
    for bleeds in 0, 0, 1:
        treat(bandit, 100, bleeds=(bleeds, bleeds), people=range(100))
    found = bandit.operator_readout()
    assert (found.covered.decisions, found.outcomes["bleed"].campaign) == (200, 0)


def test_the_operators_readout_is_exact_and_waits_for_no_release(kind):
    prices = {"none": (0, 0), "five": (5, 5), "ten": (10, 10)}
    bandit = trial(kind, privacy=qa.Privacy(0.5), cost_per_reward=None, cost_range=prices)
    ids, _, held = map(np.array, decide_many(bandit, 300))
    rewards, revenue = ids % 3 * 0.75, np.random.default_rng(0).exponential(60, 300)
    bandit.feedback_many(ids, rewards, metrics={"revenue": revenue})
    exact = bandit.operator_readout()

    def difference(values):
        return pytest.approx(values[~held].mean() - values[held].mean(), rel=1e-9)

    assert bandit.readout().lift.value is None
    assert exact.lift.value == difference(rewards.clip(0, 1))
    assert exact.metrics["revenue"].value == difference(revenue.clip(0, 100))
    assert exact.outcomes["revenue"].unclipped_lift == difference(revenue)
    assert exact.outcomes["reward"].clipped == 100
    assert exact.spend.value == bandit.operator_view().spent
    error = np.hypot(
        *(x.std() / len(x) ** 0.5 for x in (rewards.clip(0, 1)[h] for h in (held, ~held)))
    )
    assert exact.lift.high - exact.lift.value == pytest.approx(1.96 * error, rel=0.05)
    assert "not to be shared" in repr(exact) and exact.as_dict()["exact"] is True
    with pytest.raises(qa.InvalidInput, match="no holdout"):
        start(kind).operator_readout()


def test_no_public_output_reads_the_exact_sums(kind):
    bandit = trial(kind, guardrails={"bleed": 0.01})
    treat(bandit, 1200, bleeds=(0.4, 0), revenue=(5, 1))

    def public():
        shown = bandit.readout().as_dict(), status_of(bandit).as_dict(), repr(bandit)
        return json.dumps(shown, default=str)

    before = public()
    for looks in bandit._engine.compared:
        looks.totals.exact[:] = np.nan
    assert public() == before


def test_over_http(kind, serving):
    served = serving(bandit := trial(kind, guardrails={"bleed": 0.01}))
    ids, _, held = decide_many(bandit, 501)
    served.caller.feedback(ids[0], 0, metrics={"revenue": 500})
    with pytest.raises(qa.InvalidInput, match="not a finite number"):
        served.caller.feedback_many(ids[1:2], [0], metrics={"bleed": [np.nan]})
    served.caller.feedback_many(ids[1:], [0] * 500, metrics={"bleed": ~np.array(held[1:])})
    assert served.caller.progress().breached == ("bleed",)
    assert served.caller.readout() == bandit.readout()
    assert served.operator.operator_readout() == bandit.operator_readout()
    for call in served.caller.operator_readout, served.caller.resume:
        with pytest.raises(qa.QuietarmError, match="token"):
            call()
    as_caller = {"Authorization": f"Bearer {CALLER}"}
    gauges, page = (served.http.get(path, headers=as_caller).text for path in ("/metrics", "/"))
    assert "quietarm_halted 1.0" in gauges
    assert 'quietarm_guardrail_breached{metric="bleed"} 1.0' in gauges
    assert "Halted by a guardrail" in page and "as bleed is higher than in the holdout" in page
    served.operator.resume()
    assert not served.caller.progress().halted
    treat(bandit, 600, bleeds=(1, 0))
    for form, halted in ({}, True), ({"confirmed": "on"}, False):
        headers = {"Authorization": f"Bearer {OPERATOR}"}
        served.http.post("/operator", data={"action": "end_halt"} | form, headers=headers)
        assert bandit.progress().halted == halted


def test_the_commands(command, tmp_path):
    store, now = tmp_path / "trial.db", time.time() - 2 * DAY
    settings = {"guardrails": {"bleed": 0.01}, "store": store, "clock": lambda: now}
    with trial("contextual", **settings) as bandit:
        treat(bandit, 500, bleeds=(0.5, 0), revenue=(150, 0))
    assert "Halted by a guardrail" in command("status", store)[1]
    assert "Is it within its limits? No, a guardrail" in command("readout", store)[1]
    code, text, _ = command("readout", store, "--operator", "--out", tmp_path / "exact")
    assert not code and "not to be shared" in text and "differentially private" not in text
    summary = json.loads((tmp_path / "exact/summary.json").read_text())
    assert summary["outcomes"]["revenue"]["unclipped_lift"] == pytest.approx(150)
    assert "exact readout" in command("pool", tmp_path / "exact/summary.json")[2]
    assert [command("resume", store)[1][:20] for _ in "12"] == [
        "The campaign is resu",
        "The campaign is not ",
    ]


def test_the_feedback_command_takes_metrics(command, tmp_path):
    store, now = tmp_path / "trial.db", time.time()
    with trial("contextual", store=store, deadline=3600, log=True) as bandit:
        decide_many(bandit, 2, people=["a", "b"])
    columns = ["--person", "who", "--at", "when", "--event", "id"]
    for row, flags in (
        ("a,1", ["--metric", "revenue=paid"]),
        ("b,2", ["--metric", "bleed", "--no-reward"]),
    ):
        (file := tmp_path / "events.csv").write_text(
            f"who,id,when,paid\n{row},{now + 60:.0f},12.5\n"
        )
        assert command("feedback", store, file, *columns, *flags)[:2] == (
            0,
            "Took 1 of 1 events.\n",
        )
    with qa.ContextualBandit.reopen(store, clock=lambda: now + 4000) as bandit:
        bandit.finish()
        log = bandit.operator_log().select("reward", "metric.revenue", "metric.bleed")
    assert log.rows() == [(1, 12.5, 0), (0, 0, 1)]
