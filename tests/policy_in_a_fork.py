"""Run as a script: use a policy in a forked worker, after the parent did what the second argument says."""

import json
import multiprocessing
import sys

import polars as pl

import calibrateam as ct

ITEM = {"item": "a", "p_fine": 0.5, "p_spam": 0.3, "p_abuse": 0.1, "p_scam": 0.1}
ITEMS = [
    ITEM,
    ITEM | {"human": "spam", "reviewer": "ana"},
    ITEM | {"human_1": "spam", "human_2": "scam"},
    ITEM | {"item": 1.5, "p_fine": "0.5"},
    ITEM | {"p_fine": 7},
]


def attempt(call, argument):
    try:
        return call(argument)
    except ct.InputError as error:
        return str(error)


def work():
    applied = attempt(lambda item: policy.apply(pl.DataFrame(item))["action"][0], ITEM)
    return {"decided": [attempt(policy.decide, item) for item in ITEMS], "applied": applied}


if __name__ == "__main__":
    policy = ct.Policy.load(sys.argv[1])
    if sys.argv[2] == "decides":
        policy.decide(ITEM)
    elif sys.argv[2] == "uses polars":
        pl.LazyFrame({"a": [1, 2, 2]}).group_by("a").len().collect()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(json.dumps({"child": pool.apply_async(work).get(120), "parent": work()}))
