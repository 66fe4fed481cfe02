"""The guarantee of a cascade, in sentences and a table."""

from ..._base.errors import quote
from ..._base.money import Money
from ..._base.words import counted, joined, percent, share
from ...evaluation.cascade._validation import CascadeProof, CascadeRates, CascadeShortfall
from ...policy._guarantee import Promise
from .._document import Grid, Row
from .._figures import cell, in_full
from ..plan._guarantee import exactly, flags_for, promised


def proof_verdict(proof: CascadeProof, promise: Promise, money: Money, *, is_limited: bool) -> str:
    bounds, confidence = promised(promise), f"with {exactly(promise.confidence)} confidence"
    if (short := proof.shortfall) is None:
        leaning = [quote(name) for name, weight in proof.rates.miss_weights.items() if weight > 1]
        lean = f" In doubt, it favours {joined(leaning)}." * bool(leaning)
        return f"Certified, {confidence}: {bounds}, for {money.spent(proof.rates.spend)}.{lean}"
    fails = "cannot" if short.fewest_items is None else "is too small to"
    refusal = f"Not certified: this log {fails} show {bounds}{' within your limits' * is_limited}, {confidence}."
    if short.attainable is None or short.attainable_rates is None:
        return f"{refusal} Nor can it show any weaker bound."
    return f"{refusal} It can certify {promised(short.attainable)}, for {money.spent(short.attainable_rates.spend)}."


def proof_explanation(proof: CascadeProof, money: Money) -> str:
    rates, short = proof.rates, proof.shortfall
    figures = [f"{in_full(rates.error, percent)} wrong answers"] if rates.error else []
    figures += [f"a recall of {in_full(rate, percent)} for {quote(k)}" for k, rate in rates.recall.items() if rate]
    which = "the cascade" if short is None else "the most cautious cascade"
    items = counted(proof.n_certifying, "item")
    text = f"On the {items} kept aside for the test, {which} had {joined(figures) or 'no rate that can be told'}."
    if short is None:
        return text
    offer = f" For the weaker guarantee, plan again with {flags_for(short.attainable)}." if short.attainable else ""
    return " ".join([text, *_remedies(short, rates, money), f"No policy was made.{offer}"])


def _remedies(short: CascadeShortfall, rates: CascadeRates, money: Money) -> list[str]:
    parts = []
    if short.fewest_items is not None:
        parts.append(f"Even without one mistake, this takes about {short.fewest_items:,} items like these.")
    if (beyond := short.beyond_limits) is not None:
        people = f", with {share(beyond.review_share)} of items sent to people" * (beyond.review_share > 0)
        parts.append(f"What you asked for is certified for {money.spent(beyond.spend)}{people}.")
    elif rates.n_taken_as_wrong >= 1:
        parts.append(
            f"{counted(round(rates.n_taken_as_wrong), 'item')} lacked a truth or an answer, with no logged chance of "
            "it, and had to be counted against every bound. Fill those in, and plan again."
        )
    elif short.missed:
        parts.append("That one probably breaks a bound, so more labels are unlikely to help: it takes a better source.")
    elif short.more_items is not None:
        parts.append(f"Roughly {short.more_items:,} more items, labelled like these, would probably be enough.")
    return parts


def proof_grid(proof: CascadeProof, promise: Promise) -> Grid:
    rates, rows = proof.rates, list[Row]()
    bound = "" if promise.max_error is None else f"at most {exactly(promise.max_error)}"
    rows.append(["Wrong answers", bound, cell(rates.error, percent)])
    for name, floor in promise.min_recall.items():
        rows.append([f"Recall of {name}", f"at least {exactly(floor)}", cell(rates.recall.get(name), percent)])
        rows.append([f"False alarms of {name}", "", cell(rates.false_alarms.get(name), percent)])
    caption = (
        f"The cascade was fitted on {counted(proof.n_fitting, 'item')}, and tested on {proof.n_certifying:,} others. "
        "The guarantee holds for items like the log's, if every source that the cascade names is asked."
    )
    return Grid(["", "Asked for", "In the test"], rows, caption, n_text=2)
