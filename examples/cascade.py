"""A cascade of two real models with people behind them: plan it on a log, then run it over your own functions.

    pip install transformers torch
    python examples/cascade.py [OUT]

The models are downloaded on first use (580 MB). The sentences come from templates, so that their sentiment is known.
The reviewers are simulated and the prices are made up: the figures say nothing about real reviews, real people or what
these models cost to run.
"""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

import calibrateam as ct

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LANGUAGE_MODEL = "google/flan-t5-small"
PROMPT = "Review: {}\nIs this review positive or negative?"
PRICES = {"distilbert": "$0.05/1k", "flan": "$0.20/1k", "human": "$0.02"}
SIMULATED_ACCURACY = 0.97

THINGS = ["film", "hotel"]
WORDS = [
    ("good", "bad"),
    ("lovely", "awful"),
    ("gripping", "dull"),
    ("excellent", "poor"),
    ("charming", "dreary"),
    ("superb", "mediocre"),
]
# Each is as positive as the word that stands for {so}; {opposite} is the other word of the pair.
TEMPLATES = [
    "The {thing} was {so}.",
    "A {so} {thing}, all in all.",
    "We found the {thing} rather {so}.",
    "My sister chose the {thing}, and it was {so}.",
    "I remember it as a {so} {thing}.",
    "Honestly, the {thing} is {so}.",
    "The {thing} was not {opposite}.",
    "I expected a {opposite} {thing}, but it was {so}.",
    "Some call the {thing} {opposite}. I think it is {so}.",
    "The {thing} was far from {opposite}.",
    "Nobody could call the {thing} {opposite}.",
    "I would not call the {thing} {opposite}.",
    "The poster is {opposite}, the {thing} itself {so}.",
]


def sentences_with_simulated_votes() -> pl.DataFrame:
    rows = [
        (template.format(thing=thing, so=so, opposite=opposite), f"{number} {so}", truth)
        for (number, template), thing, (good, bad) in product(enumerate(TEMPLATES), THINGS, WORDS)
        for truth, so, opposite in [("POSITIVE", good, bad), ("NEGATIVE", bad, good)]
    ]
    items = pl.DataFrame(rows, schema=["item", "wording", "truth"], orient="row")
    right = np.random.default_rng(0).random(len(items)) < SIMULATED_ACCURACY
    return items.with_columns(
        human=np.where((items["truth"] == "POSITIVE").to_numpy() == right, "POSITIVE", "NEGATIVE")
    )


def classifier() -> Callable[[pl.DataFrame], list]:
    """A pipeline's output can be returned as it is."""
    classify = pipeline("text-classification", model=CLASSIFIER, top_k=None)
    return lambda items: classify(items["item"].to_list(), batch_size=32)


def language_model() -> Callable[[pl.DataFrame], list]:
    """Its answer is how it divides the probability of its first word between the two that are allowed."""
    tokenizer, model = (
        AutoTokenizer.from_pretrained(LANGUAGE_MODEL),
        AutoModelForSeq2SeqLM.from_pretrained(LANGUAGE_MODEL),
    )
    words = [tokenizer(word).input_ids[0] for word in ("negative", "positive")]

    @torch.inference_mode()
    def ask(items: pl.DataFrame) -> list:
        prompts = tokenizer([PROMPT.format(text) for text in items["item"]], padding=True, return_tensors="pt")
        start = torch.full((len(items), 1), model.config.decoder_start_token_id)
        probs = model(**prompts, decoder_input_ids=start).logits[:, 0, words].double().softmax(dim=1)
        return [{"p_NEGATIVE": negative, "p_POSITIVE": positive} for negative, positive in probs.tolist()]

    return ask


def main(out: Path | None = None) -> tuple[pl.DataFrame, ct.Plan, pl.DataFrame]:
    sources = {"distilbert": classifier(), "flan": language_model()}
    items = sentences_with_simulated_votes()

    # A pilot puts every item to every source. Sentences of one wording are near copies, so they stay together.
    is_pilot = items["wording"].rank("dense") % 5 > 0
    pilot, new = items.filter(is_pilot), items.filter(~is_pilot)
    log = pilot.with_columns(distilbert_output=pl.Series(sources["distilbert"](pilot)))
    log = log.hstack(pl.DataFrame(sources["flan"](pilot)).rename(lambda name: f"flan_{name}"))

    plan = ct.plan(log, prices=PRICES, mistake_cost="$0.20", cluster="wording")
    print("Two real models, sentences from templates, simulated reviewers and made-up prices.\n")
    print(plan)
    if out:
        plan.save(out)

    # Each model gets one batch. Items that need a person come back with the action "ask".
    decided = plan.policy.run(new.select("item"), sources)
    print(decided.select("item", "action", "label", "confidence", "source", "spend"))
    return new, plan, decided


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
