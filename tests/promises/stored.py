"""A store in each format, with its log, its decisions and its totals.

`python tests/promises/stored.py` adds the present format's if it is lacking. It never replaces one.
"""

import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from cascade_logs import PRICES, make_cascade_log
from operations import desk_at

import calibrateam as ct
from calibrateam.store._extra_audits import draw_extra_audits
from calibrateam.store._log import answers_after
from calibrateam.store._people import Person, issue_key
from calibrateam.store._queue import answer, next_task, skip
from calibrateam.store._schema import REVISION
from calibrateam.store._status import Bounds

FOLDER = Path(__file__).with_name("stores")


def fill(desk, team):
    """A team and then a cascade, with answers of every kind, an erased item, and tasks that are still open."""
    rows = make_cascade_log(80, seed=1).to_dicts()
    scores = [
        {key.removeprefix("small_"): row[key] for key in row if key.startswith(("item", "small"))} for row in rows
    ]
    desk.send("items", [item | {"text": "A simulated post, naïve", "model_version": "v1"} for item in scores[:40]])
    desk.send("items", [scores[40] | {"item": 7, "human": "c0", "human_confidence": 0.9, "truth": "c1"}])
    ann, bo, known = Person("simulated-ann", False), Person("simulated-bo", True), {row["item"]: row for row in rows}
    for person, role in [(ann, "human")] * 4 + [(bo, "truth")] * 4:
        task = next_task(desk.store, person)
        answer(desk, person, task.number, known[task.item][role])
    skip(desk.store, ann, next_task(desk.store, ann).number)
    drawn = draw_extra_audits(desk.store, {row["item"]: 1 + place for place, row in enumerate(rows[:30])}, 4)
    desk.send("truths", [known[item] for item in drawn[:2]])
    Bounds(0.3, {"c1": 0.5}).record_in(desk.store)
    desk.erase([rows[0]["item"]])
    desk.policies.promote(ct.plan(make_cascade_log(800), prices=PRICES, review_cost=0.05).policy._file)
    desk.send("items", [{key: row[key] for key in row if key.startswith(("item", "small"))} for row in rows[41:]])
    desk.policies.shadow(team._file)
    return issue_key(desk.store, bo.name, is_auditor=True)


if __name__ == "__main__" and not (folder := FOLDER / f"format-{int(REVISION)}").exists():
    folder.mkdir(parents=True)
    team = ct.plan(make_cascade_log(400).rename(lambda name: name.removeprefix("small_")), 0.3).policy
    with desk_at(folder / "desk.db", team, audit=0.3) as desk:
        key = fill(desk, team)
        answers, totals = answers_after(desk.store, desk.policies, 0, 1000)[0], desk.status().model_dump()["policies"]
    (folder / "held.json").write_text(json.dumps({"key": key, "answers": answers, "policies": totals}, indent=1) + "\n")
    ct.export(folder / "desk.db").write_csv(folder / "log.csv")
