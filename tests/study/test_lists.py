"""Studies whose people come as lists, or come back."""

from collections import Counter

import numpy as np
import pytest

import quietarm as qa
from tests.study.helpers import export, simulated, spec_of

TABLE = export(lambda x: (0.2, 0.4 + 0.2 * x), rows=20_000)
SENDS = {"arrivals": [1000, 0, 0, 0, 0, 0, 0], "days": 28, "lists": True, "people": 1000}
COUPONS = {"control": "a", "cost_per_reward": {"b": 4}, "value_per_reward": 10, "runs": 2}


@pytest.mark.slow
@pytest.mark.parametrize("job", ["contextual", "budgeted"])
def test_each_list_is_one_call_with_the_same_people(job, monkeypatch):
    kind, calls = qa.ContextualBandit if job == "contextual" else qa.BudgetedBandit, []
    decide = kind.decide_many

    def noted(bandit, *count, **given):
        calls.append((given["people"], given.get("contexts", {"x": np.zeros(1)})["x"]))
        return decide(bandit, *count, **given)

    monkeypatch.setattr(kind, "decide_many", noted)
    result = simulated(job, TABLE, **COUPONS | {"runs": 1}, calendar=SENDS, privacy=False)
    assert len(calls) == 4 and result.summary["people"] == 4000
    assert all(people == [*range(1000)] and (x == calls[0][1]).all() for people, x in calls)
    course = result.tables["course"]
    assert course["people"].to_numpy() == pytest.approx(np.arange(40, 4001, 40))
    assert course["spent"][-1] == result.summary["spent"] > 0
    assert sorted(Counter(course["spent"]).values())[-3:] == [25] * 3


@pytest.mark.slow
def test_one_list_learns_nothing_from_itself():
    calendar = {"arrivals": 20_000, "days": 1, "lists": True}
    table = export(lambda x: (0.3 - 0.2 * x, 0.3 + 0.2 * x), rows=20_000)
    summary = simulated("contextual", table, calendar=calendar, warm_start={}, runs=2).summary
    assert summary["cold_start"]["reward_per_person"] == pytest.approx(0.3, abs=0.01)
    assert summary["reward_per_person"] == pytest.approx(0.4, abs=0.015)


@pytest.mark.slow
def test_people_who_come_back_need_per_person():
    def study(**keys):
        return simulated("contextual", TABLE, **COUPONS, calendar=SENDS, warm_start={}, **keys)

    once, often = study(), study(per_person={"cost": 16, "reward": 4})
    assert "Set per_person" in " ".join(once.report.warnings) and not often.report.warnings
    assert once.summary["profit"] == pytest.approx(often.summary["profit"] / 4, rel=0.25)
    capped = study(per_person={"cost": 4, "reward": 4}).summary
    assert capped["most_spent"] <= 4 * 1000 < often.summary["spent"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"calendar": {"lists": True}}, "Lists need a calendar"),
        ({"calendar": {"people": 50}, "returning": "same"}, "gives each visit a decision"),
    ],
)
def test_what_cannot_be_played_is_refused(keys, cause):
    with pytest.raises(qa.InvalidInput, match=cause):
        qa.Study(spec_of("contextual", **keys), data=TABLE).check()
