"""Stores with offers, holdouts, calendars and caps open whole, and carry on."""

import copy
import json

import pytest

import quietarm as qa
from quietarm.errors import QuietarmError
from tests.released.interface import recorded
from tests.released.offers import NOW, Campaign
from tests.released.test_stores import as_then, check_same

THEN = recorded("offers")
STORES = [(release, file) for release, files in THEN.items() for file in files]


@pytest.mark.parametrize(("release", "file"), STORES)
def test_a_campaign_carries_on(release, file, unpack):
    then, store = copy.deepcopy(THEN[release][file]), unpack(f"{release}/offers/{file}")
    campaign, keyed = Campaign(file.partition(".")[0], store, NOW), then["decisions"]
    with campaign.bandit as bandit:
        check_facts(campaign, then["facts"])
        check_repeats(campaign, keyed)
        check_facts(campaign, copy.deepcopy(THEN[release][file]["facts"]))
        for row in then["closed"]["log"]:
            if row.get("cost", 0) is None:  # 0.2.0 logged no cost where that follows from a price
                row["cost"] = {"five": 5, "10": 10}.get(row["action"], 0) * row["reward"]
        assert as_then(campaign.close_all(keyed), then["closed"]) == then["closed"]
        check_going_on(campaign, keyed, then["closed"]["books"])
        left = campaign.facts()
    with type(bandit).reopen(store, clock=lambda: campaign.now) as campaign.bandit:
        check_same(campaign.facts(), left)


def check_facts(campaign, then):
    now = campaign.facts()
    if campaign.name.endswith("overlap"):
        # 0.2.0 understated this guarantee. The noise is the same, and the statement may only rise.
        for key in ("epsilon", "delta"):
            assert now["status"]["guarantee"][key] >= then["status"]["guarantee"][key]
            now["status"]["guarantee"][key] = then["status"]["guarantee"][key]
    check_same(now, then, late=25 * campaign.name.endswith(("calendar", "ranged")))


def check_repeats(campaign, keyed):
    """Keys, answers and returning people are remembered."""
    assert campaign.keyed() == keyed
    campaign.answer(answered := keyed["answered"][0])
    campaign.answer_many(keyed["batch"][:12])
    other = dict.fromkeys(answered[1], 0.5)
    told = {"reward": 0.5} if campaign.single else {"rewards": other}
    if "cost_range" in campaign.options:
        told |= {"cost": 0} if campaign.single else {"costs": dict.fromkeys(other, 0)}
    with pytest.raises(QuietarmError, match="different"):
        campaign.bandit.feedback(answered[0], **told)
    if campaign.options.get("returning") == "same":
        assert campaign.ask(person="bob") == keyed["open"][0]


def check_going_on(campaign, keyed, books):
    """People keep their group and their visits, and the books take in each new cost."""
    bandit, last = campaign.bandit, keyed["batch"][-1][0]
    made = campaign.ask_many(22, people=[f"p{i}" for i in range(22)])
    assert [each[0] for each in made] == list(range(last + 1, last + 23))
    assert [each[2] for each in made] == [each[2] for each in keyed["batch"][2:]]
    campaign.answer_many(made)
    if campaign.contextual and campaign.options["privacy"]:
        assert bandit.held_about("p0").visits == 2
    made += campaign.play(5)
    bandit.finish()
    assert bandit.readout().final
    assert bandit.operator_log()["id"].n_unique() == made[-1][0] - campaign.contextual * 2
    if "budget" in campaign.options:
        costs = sum(sum(campaign.outcome(each)[1].values()) for each in made)
        view = bandit.operator_view()
        assert (view.spent, view.reserved) == (pytest.approx(books["spent"] + costs), 0)


@pytest.mark.parametrize(
    "then", [model for models in recorded("models").values() for model in models.values()]
)
def test_a_model_predicts_the_same(then):
    rewards = qa.Model.from_json(then["text"]).predict(**then["people"]).tolist()
    assert as_then(rewards, then["rewards"]) == then["rewards"]


@pytest.mark.parametrize("then", recorded("summary").values())
@pytest.mark.slow
def test_a_site_summary_is_still_studied(then, tmp_path, command):
    for name, text in then["files"].items():
        (tmp_path / name).write_text(text)
    code, printed, error = command("simulate", tmp_path / "study.toml", "--workers", 1, "--json")
    assert code == 0, error
    now, then = json.loads(printed)["sites"], then["study"]
    assert [(each["site"], each["decisions"]) for each in now] == [
        (each["site"], each["decisions"]) for each in then
    ]


def test_a_store_keeps_the_policy_and_the_exploration_that_it_began_with(unpack, tmp_path):
    def began_with(name, store):
        with Campaign(name, store, NOW).bandit as bandit:
            planner = getattr(bandit._chooser, "_planner", None)
            return planner.lone_skew if planner else bandit.policy

    for name, then, now in [
        ("budgeted-priced", 7, 3.5),
        ("contextual-priced", "logistic-thompson", "logistic-thompson-2"),
    ]:
        old, new = unpack(f"v0.2.0/offers/{name}.db"), tmp_path / f"new-{name}.db"
        assert [began_with(name, store) for store in (old, old, new, new)] == [then, then, now, now]
