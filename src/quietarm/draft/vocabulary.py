"""The names that people give to each kind of column, likeliest first."""

import re
import unicodedata


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


_LEAVING = _phrases("churned, churn, attrition, cancelled, canceled, cancellation, lapsed, exited")
_HARMS = _phrases(
    "died, dead, death, mortality, readmitted, readmission, relapse, relapsed, no show, dropout, "
    "dropped out, defaulted, unsubscribed, unsubscribe, complained, complaint, refunded, bounced"
)
UNWANTED = _LEAVING + _HARMS
REWARDS = (
    _phrases(
        "reward, profit, revenue, sales, gain, converted, conversion, conversions, redeemed, "
        "bought, purchased, purchase, purchases, ordered, placed order, order completed, "
        "subscribed, accepted, signup, sign up, signed up, renewed, retained, retention, umsatz, "
        "gekauft, kauf, chiffre d affaires, achat, achete, ingresos, compra, ricavi, acquisto, "
        "receita, omzet, gekocht"
    )
    + _LEAVING
    + _phrases(
        "click, clicks, clicked, success, response, responded, outcome, y, visit, visited, opened"
    )
    + _HARMS
)
LOOSE_REWARDS = _phrases("spend, spent, order value, order total, amount, rating, score")
# Where one of these is blank, it was not measured.
MEASURES = _phrases("rating, score, satisfaction, nps")
DELAYS = _phrases("delay, days to")
# What a customer does after an offer, or what is recorded then.
AFTERWARDS = REWARDS + _phrases("spend, spent, order value, redeem, redemption, delay, answered")
BEFOREHAND = _phrases(
    "past, prior, previous, prev, pre, before, history, historical, last, lifetime, since, avg, "
    "average, annual, yearly, monthly, baseline, predicted, expected, recent, first, risk"
)
COSTS = _phrases(
    "cost, costs, ad spend, media spend, marketing spend, campaign spend, fee, payout, incentive, "
    "kosten, cout, coste, costo, custo"
)
LOOSE_COSTS = _phrases("spend, spent, duration, minutes, seconds, price")
GIVEAWAYS = _phrases(
    "discount, rebate, coupon value, face value, cashback, bonus, rabatt, remise, descuento, sconto"
)
# What someone is given. Where it is blank, they were given nothing.
OFFERS = _phrases("coupon, offer, promotion, promo, voucher, gutschein, angebot, offre, oferta")
ACTIONS = (
    *_phrases(
        "arm, action, item id, treatment, treated, variant, variation, variante, test group, "
        "assignment, experiment group, ab group, test cell, testgruppe, feature flag response"
    ),
    *OFFERS,
    *_phrases("combination, condition, version"),
)
AMOUNTS = (*GIVEAWAYS, *_phrases("incentive, percent off, dose, price"))
SEGMENTS = _phrases(
    "segment, channel, campaign, ad, product, option, group, message, bucket, gruppe, groupe, "
    "grupo, gruppo, groep"
)
EVENTS = _phrases("event, event type, activity, metric, status, result, action")
LABELS = _phrases("label, class, target, y, diagnosis, outcome")
SITES = _phrases("site, hospital, clinic, branch, centre, center")
# What a test may have been rolled out by, other than a date.
STAGES = SITES + _phrases(
    "day, week, month, wave, phase, period, cohort, batch, store, shop, market, country, region, "
    "state, city, location, data access group"
)
TIMES = _phrases(
    "exposure, exposed, assigned, assignment, enrolled, randomised, randomized, sent, send, "
    "timestamp, date, datetime, time, ts, dt, day, at, datum, fecha, data"
)
OTHER_TIMES = AFTERWARDS + _phrases("birth, dob, born, last, updated, modified, end, order, as of")
PROPENSITIES = _phrases("propensity, pscore, assignment probability, probability")
EXPERIMENTS = _phrases("experiment, test, flag, feature flag")
CODES = _phrases("zip, zipcode, postcode, code, phone")

SURELY_CONTROL = re.compile(
    r"(control|ctrl|placebo|hold ?out|hold ?back|held out|untreated|kontroll|controle|controllo|"
    r"temoin)e?( ?(group|gruppe))?"
)
CONTROL = re.compile(
    rf"(.* )?{SURELY_CONTROL.pattern}( .*)?|none|nothing|no|no .+|without .+|baseline|default|"
    r"original|off|psa|false|0|keine?( .+)?|aucune?|ninguno|nessuno"
)
CONTROL_FLAG = re.compile(
    rf"((is|in|was|global|universal) ?)*{SURELY_CONTROL.pattern}( (variant|arm|flag|user|cell))*"
)
NEGATED = re.compile(r"(.* )?(not|non|never|no(?! show)) .*")
PERSON = re.compile(
    r"(.* )?((user|customer|cust|client|member|person|patient|participant|subject|visitor|player|"
    r"subscriber|contact|recipient|profile|distinct|anonymous|unit|record|account|kunden?)"
    r"( pseudo)? ?(id|uuid|no|nr|number|nummer|key)|e ?mail( address)?)|"
    r"user|customer|person|patient|visitor|uid|id"
)
IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|guid)|id .*|index|unnamed \d+|"
    r"(user|customer|cust|client|member|person|patient|account|session|visitor|order|row|record|"
    r"market|location|store|site|device|player|kunden) ?(id|no|nr|number|nummer|key)"
)


def words(name: str) -> str:
    """A name in lower case with single spaces and no accents, however its words were joined.

    >>> words("MarketID"), words("No E-Mail"), words("Coût")
    ('market id', 'no e mail', 'cout')
    """
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain))).lower()


def is_just(name: str, phrases: tuple[str, ...]) -> bool:
    """Whether a name is one of the phrases, but for an ending such as "id".

    >>> is_just("variation_id", ACTIONS), is_just("app version", ACTIONS)
    (True, False)
    """
    text = words(name)
    return text in phrases or re.sub(" ?(id|name|key|code|label)$", "", text) in phrases


def rank(name: str, phrases: tuple[str, ...]) -> int | None:
    """How well one of the phrases fits a name: 0 is best, and whole names beat their parts."""
    text = words(name)
    if text in phrases:
        return phrases.index(text)
    parts = (i for i, each in enumerate(phrases) if len(each) > 1 and f" {each} " in f" {text} ")
    return next((len(phrases) + place for place in parts), None)
