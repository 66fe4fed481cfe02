"""Public logs streamed through the service for some simulated weeks, with a new plan from the store after each.

python benchmarks/weeks.py LOGS_FOLDER [SEEDS] [-v]

With -v it prints each plan's verdict, notes and cautions.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from fastapi.testclient import TestClient

import calibrateam as ct
from calibrateam.policy._pacing import Pace
from calibrateam.service._app import create_app
from calibrateam.service._settings import Settings
from calibrateam.service._starting import prepare
from calibrateam.workflows._extra_audits import audit_disagreements

CLUSTERS = {"imagenet16h-all": "image", "chexpert": "study"}
PILOT, WEEKS, BUDGET, AUDIT, EXTRA_AUDITS, REQUEST = 200, 5, 0.15, 0.05, 50, 10
RIVALS = ("Thresholding", "Pilot's plan", "Newest plan", "Every label")
HIDDEN = ("human", "reviewer", "truth")


def periods(log, cluster, seed):
    """The pilot and the weeks, with one of each item's real votes. No cluster is in two of them."""
    rng = np.random.default_rng(seed)
    log = log.select("item", cluster, "^p_.*$", *HIDDEN)
    rows = log[rng.permutation(len(log))].unique("item", keep="first", maintain_order=True)
    units = rng.permutation(rows[cluster].unique().sort().to_list())
    in_pilot = PILOT * len(units) // len(rows)
    parts = [units[:in_pilot], *np.array_split(units[in_pilot:], WEEKS)]
    return [rows.filter(pl.col(cluster).is_in(part.tolist())) for part in parts]


def post(client, route, rows):
    return client.post(f"/v1/{route}", json=rows.to_dicts()).raise_for_status().json()


def served(client, week):
    """Send a week's items, and answer what is asked. Returns the final labels' error, and the work that it took."""
    decisions = [each for part in week.drop(HIDDEN).iter_slices(REQUEST) for each in post(client, "items", part)]
    asked = week.filter(pl.Series([each["action"] == "ask" for each in decisions]))
    audited = week.filter(pl.Series([each["audit"] for each in decisions]))
    decisions += post(client, "votes", asked.select("item", "human", "reviewer"))
    post(client, "truths", audited.select("item", "truth"))
    final = {each["item"]: each["label"] for each in decisions}
    error = (week["item"].replace_strict(final) != week["truth"]).mean()
    return {"Service": error, "Reviewed": len(asked) / len(week), "Audited": len(audited) / len(week)}


def applied(policy, week):
    """The error of a policy that ranks the whole week at once, and spends all the budget on merit."""
    items = week.drop(HIDDEN)
    asked = policy.apply(items, budget=BUDGET).filter(action="ask")
    votes = week.join(asked, on="item", how="semi").select("item", "human", "reviewer")
    return (policy.apply([items, votes], budget=0)["label"] != week["truth"]).mean()


def thresholded(week):
    """The error where the least confident items of the week go to a person, whose vote stands."""
    scores = week.select("^p_.*$")
    answers = np.array([name[2:] for name in scores.columns], object)[scores.to_numpy().argmax(axis=1)]
    asked = np.argsort(scores.to_numpy().max(axis=1), kind="stable")[: int(BUDGET * len(week))]
    answers[asked] = week["human"].to_numpy()[asked]
    return np.mean(answers != week["truth"].to_numpy())


def replanned(client, store, pilot, known, is_verbose):
    """Judge the policy in shadow, with extra audits, and plan again. An undecided one stays in shadow."""
    decision, drawn = None, []
    if (shadow := client.get("/v1/status").json()["shadow"]) is not None:
        drawn = audit_disagreements(store, EXTRA_AUDITS)["item"].to_list()
        post(client, "truths", known.select("item", "truth").filter(pl.col("item").cast(pl.String).is_in(drawn)))
        if (decision := ct.evaluate(store).decision) == "switch":
            client.post(f"/v1/policies/{shadow}/promote").raise_for_status()
    plan = ct.plan([pilot, store], incumbent=store)
    if is_verbose:
        print(f"In shadow: {decision}\n{plan}\n", flush=True)
    is_proven = plan.policy == plan.challenger
    if is_proven or decision != "undecided":
        status = client.put("/v1/policies/shadow", content=plan.challenger.to_json()).raise_for_status().json()
        if is_proven:
            client.post(f"/v1/policies/{status['shadow']}/promote").raise_for_status()
    return {"Promoted": is_proven or decision == "switch", "Extra audits": len(drawn)}


def operation(log, cluster, seed, folder, is_verbose):
    """A row for each week. Every policy that is scored on a week was planned on earlier ones."""
    pilot, *weeks = periods(log, cluster, seed)
    first = unproven = informed = ct.plan(pilot, BUDGET, cluster=cluster).policy
    first.save(folder / "policy.json")
    settings = Settings(store=str(folder / "desk.db"), token="weeks", pace=Pace(audit=AUDIT))
    prepare(settings, str(folder / "policy.json"), "127.0.0.1", 0)
    with TestClient(create_app(settings), headers={"Authorization": "Bearer weeks"}) as client:
        for number, week in enumerate(weeks, 1):
            change = {"Promoted": False, "Extra audits": 0}
            if number > 1:
                informed = ct.plan(pl.concat([pilot, *weeks[: number - 1]]), BUDGET, cluster=cluster).policy
                unproven = ct.plan([pilot, settings.store], BUDGET, cluster=cluster).policy
                change = replanned(client, settings.store, pilot, pl.concat(weeks), is_verbose)
            rivals = {"Pilot's plan": first, "Newest plan": unproven, "Every label": informed}
            errors = {"Thresholding": thresholded(week)} | {name: applied(each, week) for name, each in rivals.items()}
            yield {"seed": seed, "week": number, **served(client, week), **errors, **change}


def report(name, rows):
    shares = ("Service", *RIVALS, "Reviewed", "Audited")
    print(f"\n{name}\n\n| Week | {' | '.join(shares)} | Promoted |\n|---{'|--:' * (len(shares) + 1)}|")
    for label, part in [*((week, rows.filter(week=week)) for week in range(1, WEEKS + 1)), ("All", rows)]:
        means = part.select(shares).mean().row(0)
        print(f"| {label} | {' | '.join(f'{100 * mean:.1f}' for mean in means)} | {part['Promoted'].sum()} |")
    print(f"Extra audits: {rows['Extra audits'].sum() / rows['seed'].n_unique():.0f} an operation")
    by_seed = rows.group_by("seed").mean()
    for rival in RIVALS:
        gaps = 100 * (by_seed["Service"] - by_seed[rival]).to_numpy()
        print(f"Service minus {rival}: {gaps.mean():+.2f} points; by seed, {gaps.min():+.2f} to {gaps.max():+.2f}")


def main(logs, seeds=5, *, is_verbose):
    warnings.simplefilter("ignore", ct.RunWarning)
    for name, cluster in CLUSTERS.items():
        log, rows = pl.read_parquet(logs / f"{name}.parquet"), []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                rows += operation(log, cluster, seed, Path(folder), is_verbose)
        report(name, pl.DataFrame(rows))
        print(f"{time.process_time():.0f} CPU seconds so far", flush=True)


if __name__ == "__main__":
    arguments = [each for each in sys.argv[1:] if each != "-v"]
    if not arguments:
        sys.exit(__doc__)
    main(Path(arguments[0]), *map(int, arguments[1:]), is_verbose="-v" in sys.argv)
