"""The demo: a plan and a batch of decisions, on a log that says it is simulated."""

from pathlib import Path

from ..data import write_table
from ..workflows.plan._plan import Plan, plan, with_warning
from ._simulation import simulate

_SIMULATED = (
    "This log is simulated: its posts, model and reviewers are all made up, so the figures show only how a plan looks."
)


def run_demo(folder: Path) -> tuple[Plan, list[Path]]:
    """Write a log, new items and the decisions on them; return the plan and those files."""
    files = [folder / name for name in ("simulated-log.csv", "simulated-items.csv", "decisions.csv")]
    write_table(simulate(), files[0])
    write_table(simulate(500, votes=0, seed=1).drop("truth"), files[1])
    result = with_warning(plan(files[0], 0.2, features="kind"), _SIMULATED)
    write_table(result.policy.apply(files[1]), files[2])
    return result, files
