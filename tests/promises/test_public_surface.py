"""What is public keeps working in every later release.

`surface.txt` lists it. A line there may gain an optional argument, a column or a key, and new lines may come. Nothing
else in it may ever change.
"""

import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest
import typer.main
from cascade_logs import PRICES, make_cascade_log
from logs import make_log, unreviewed
from operations import client_at, posts

import calibrateam as ct
from calibrateam.cli._app import app
from calibrateam.store._status import Bounds

PINNED = Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines()


def pinned(*prefixes):
    return sorted(line for line in PINNED if line.startswith(prefixes))


def call(name, function):
    """Arguments whose names begin with an underscore are for the package itself."""
    kept = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    return f"{name}{inspect.Signature(kept)}"


def fields_of(result):
    """Those of a result whose class has no public name."""
    if not (inspect.isclass(result) and result.__module__.startswith("calibrateam")) or hasattr(ct, result.__name__):
        return ""
    kinds = typing.get_type_hints(result) | {key: None for key, each in vars(result).items() if type(each) is property}
    names = (name + "".join(map(fields_of, (kind, *typing.get_args(kind)))) for name, kind in kinds.items())
    return " {" + ", ".join(sorted(name for name in names if not name.startswith("_"))) + "}"


def lines_of(name, thing):
    if not inspect.isclass(thing):
        yield call(name, thing) + fields_of(inspect.signature(thing).return_annotation)
        return
    own = [base for base in reversed(thing.__mro__) if base.__module__.startswith("calibrateam")]
    members = {key: value for base in own for key, value in (inspect.get_annotations(base) | dict(vars(base))).items()}
    yield call(name, thing) if "__init__" in members else name
    for key in (key for key in members if not key.startswith("_") and not key.endswith("_request")):
        member = getattr(thing, key, None)
        yield call(f"{name}.{key}", member) if inspect.isroutine(member) else f"{name}.{key}"


def python_lines(module_name):
    module = import_module(module_name)
    things = {name: getattr(module, name) for name in module.__all__}
    return sorted(
        line
        for name, thing in things.items()
        if not inspect.ismodule(thing)
        for line in lines_of(f"python {module_name}:{name}", thing)
    )


def command_lines():
    commands = typer.main.get_command(app).commands
    commands |= {f"store {name}": command for name, command in commands.pop("store").commands.items()}
    for name, command in commands.items():
        yield f"command {name} " + " ".join(each.metavar for each in command.params if each.opts[0][0] != "-")
        for option in (each for each in command.params if each.opts[0][0] == "-"):
            value = "" if option.is_flag else f" {option.metavar}" + " ..." * option.multiple
            default = "" if option.default is None or option.is_flag else f" = {option.default}"
            yield f"command {name} {' '.join(option.opts)}{value}{default}"


def output_lines():
    log = make_log(400, human=3).with_columns(reviewer=pl.int_range(400) % 2, side=pl.int_range(400) % 3)
    plan = ct.plan(log, 0.2)
    results = {
        "plan": plan,
        "plan without votes": ct.plan(log.drop("human", "reviewer")),
        "plan with a guarantee": ct.plan(log.drop("human", "reviewer"), max_error=0.3),
        "audit": ct.audit(log, by="side"),
        "estimate": ct.estimate(unreviewed(log), log, 100, by="side"),
        "evaluate": ct.evaluate(log, {"live": plan.policy, "new": plan.policy}),
    }
    for name, result in results.items():
        yield f"keys of {name}: {' '.join(sorted(result.to_dict()))}"
        tables = (key for key in dir(type(result)) if isinstance(getattr(type(result), key), property))
        for key in tables if " " not in name else ():
            if isinstance(table := getattr(result, key), pl.DataFrame):
                yield f"columns of {name}.{key}: {' '.join(table.columns)}"
    yield f"keys of plan.recommended: {' '.join(sorted(plan.to_dict()['recommended']))}"
    yield f"columns of apply: {' '.join(plan.policy.apply(log).columns)}"
    yield f"columns of apply, exploring: {' '.join(plan.policy.apply(log, explore=0.1).columns)}"
    yield f"columns of apply, auditing: {' '.join(plan.policy.apply(log, audit=0.1).columns)}"
    cascade = ct.plan(priced := make_cascade_log(300), prices=PRICES)
    yield f"keys of plan with prices: {' '.join(sorted(cascade.to_dict()))}"
    yield f"columns of apply, a cascade: {' '.join(cascade.policy.apply(priced).columns)}"
    yield f"columns of simulate: {' '.join(ct.simulate(10).columns)}"


def service_lines(folder):
    with client_at(folder / "desk.db", bounds=Bounds(0.5)) as client:
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method, route in methods.items():
                query = [each["name"] for each in route.get("parameters", ()) if each["in"] == "query"]
                yield " ".join(["service route", method.upper(), path, *query])
        [decision] = client.post("/v1/items", json=posts(1)[0]).json()
        yield f"service keys of a decision: {' '.join(decision)}"
        for name in ("answers", "status"):
            yield f"service keys of {name}: {' '.join(client.get(f'/v1/{name}').json())}"
        yield f"service metrics: {' '.join(re.findall('# TYPE ([a-z_]+)', client.get('/metrics').text))}"
    yield f"service columns of export: {' '.join(ct.export(folder / 'desk.db').columns)}"


def test_the_routes_keys_and_metrics_of_the_service(tmp_path):
    assert sorted(service_lines(tmp_path)) == pinned("service ")


def test_the_python_names_and_signatures():
    assert python_lines("calibrateam") == pinned("python calibrateam:")
    assert python_lines("calibrateam.metrics") == pinned("python calibrateam.metrics:")


def test_the_names_and_signatures_for_pytorch():
    pytest.importorskip("torch")
    assert python_lines("calibrateam.torch") == pinned("python calibrateam.torch:")


def test_the_commands_and_flags():
    assert sorted(line.strip() for line in command_lines()) == pinned("command ")


def test_the_columns_and_keys_of_results():
    assert sorted(output_lines()) == pinned("columns ", "keys ")


def test_each_option_of_a_verb_has_a_flag_of_the_same_name():
    commands = typer.main.get_command(app).commands
    verbs = {name: getattr(ct, name) for name in ("plan", "audit", "estimate", "evaluate")}
    for name, verb in (verbs | {"apply": ct.Policy.apply}).items():
        flags = {each.opts[0].removeprefix("--").replace("-", "_") for each in commands[name].params}
        # A Dask client is an object, where --dask takes its address, and --policy is repeated.
        assert set(inspect.signature(verb).parameters) - {"self", "client", "policies"} <= flags, name


def test_every_other_module_is_private():
    root = Path(ct.__file__).parent
    paths = (path.relative_to(root) for path in root.rglob("*.py"))
    modules = {path.as_posix() for path in paths if not any(part.startswith("_") for part in path.parts)}
    assert modules == {"metrics.py", "torch.py"}
