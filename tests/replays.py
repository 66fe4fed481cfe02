"""A saved policy's rates by class and group on a log, beside those of its model alone."""

import numpy as np

from calibrateam.data import Wanted, load_table, read_log
from calibrateam.evaluation._answers import Truths, answers_of
from calibrateam.evaluation._groupings import groupings_by
from calibrateam.evaluation._inputs import design_of, observations_of
from calibrateam.evaluation._replay import replay
from calibrateam.evaluation._subgroups import Breakdown, subgroups_of

NAMES = ["c0", "c1", "c2"]


def breakdown_by(policy, log, **options):
    wanted, file = Wanted(others=["side"], **options), policy._file
    read = read_log(load_table(log, "the log", wanted), wanted)
    run = replay(file, read, design_of(read, observations_of(read))[0])
    return run, Breakdown.of(read, wanted, file.actions, file.costs, groupings_by(read, wanted, ["side"]))


def replayed(policy, log, **options):
    run, breakdown = breakdown_by(policy, log, **options)
    asked = policy._file.worthwhile.chance(run.priority) * policy._file.ladder[-1].chance(run.priority)
    policies = {"team": answers_of(run, asked), "model": answers_of(run, 0 * asked)}
    truths, items = Truths.of([run.held], run.costs), np.arange(len(asked))
    return subgroups_of(policies, truths, breakdown, items, baseline="model", judged=["team"])
