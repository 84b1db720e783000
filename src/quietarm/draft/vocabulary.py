"""The names that people give to each kind of column, likeliest first."""

import re


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


REWARDS = _phrases(
    "reward, profit, revenue, sales, gain, converted, conversion, conversions, redeemed, bought, "
    "purchased, purchase, ordered, subscribed, accepted, signup, signed up, renewed, retained, "
    "retention, click, clicks, clicked, success, response, responded, outcome, y, visit, visited, "
    "opened"
)
# What a customer does after an offer, or what is recorded then.
AFTERWARDS = REWARDS + _phrases(
    "spend, spent, order value, redeem, redemption, churned, unsubscribed, delay, answered"
)
LOOSE_REWARDS = _phrases("spend, spent, order value, amount, rating, score")
BEFOREHAND = _phrases(
    "past, prior, previous, prev, pre, before, history, historical, last, lifetime, since, avg, "
    "average, annual, yearly, monthly, baseline, predicted, expected, recent, first"
)
COSTS = _phrases(
    "cost, costs, ad spend, media spend, marketing spend, campaign spend, fee, payout, incentive"
)
LOOSE_COSTS = _phrases("spend, spent, duration, minutes, seconds, price")
GIVEAWAYS = _phrases("discount, rebate, coupon value, face value, cashback, bonus")
ACTIONS = _phrases(
    "arm, action, item id, treatment, treated, variant, variation, test group, assignment, "
    "experiment group, coupon, offer, promotion, promo, voucher, condition, version"
)
SEGMENTS = _phrases("segment, channel, campaign, ad, product, option, group, message, bucket")
LABELS = _phrases("label, class, target, y, diagnosis, outcome")
SITES = _phrases("site, hospital, clinic, branch, centre, center")
PROPENSITIES = _phrases("propensity, pscore, assignment probability, probability")
DELAYS = _phrases("delay, days to")
CODES = _phrases("zip, zipcode, postcode, code, phone")

SURELY_CONTROL = re.compile(r"(control|ctrl|placebo|holdout|hold out|untreated)( group)?")
CONTROL = re.compile(
    rf"{SURELY_CONTROL.pattern}|none|nothing|no|no .+|without .+|baseline|default|psa|false|0"
)
IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|guid)|id .*|index|unnamed \d+|"
    r"(user|customer|cust|client|member|person|patient|account|session|visitor|order|row|record|"
    r"market|location|store|site|device|player) ?(id|no|nr|number|key)"
)


def words(name: str) -> str:
    """A name in lower case with single spaces, however its words were joined.

    >>> words("MarketID"), words("No E-Mail")
    ('market id', 'no e mail')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def rank(name: str, phrases: tuple[str, ...]) -> int | None:
    """How well one of the phrases fits a name: 0 is best, and whole names beat their parts."""
    text = words(name)
    if text in phrases:
        return phrases.index(text)
    parts = (i for i, each in enumerate(phrases) if len(each) > 1 and f" {each} " in f" {text} ")
    return next((len(phrases) + place for place in parts), None)
