"""Options that several commands share."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer.core import TyperCommand

from .._base.errors import InputError, listing, quote

_MAX_CONFIG_BYTES = 1 << 20


class Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, where typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} takes one value, but was given {count} times. Give it once.")
        return super().parse_args(ctx, args)


def parse_share(text: str | float) -> float:
    """A share, written as 0.2 or as 20%."""
    try:
        return float(str(text).removesuffix("%")) / (100 if str(text).endswith("%") else 1)
    except ValueError:
        raise typer.BadParameter(f"{quote(text)} is not a share. Write 0.2 or 20%.") from None


def share_option(text: str) -> Any:
    return typer.Option(parser=parse_share, metavar="SHARE", help=text, show_default=False)


def names(values: list[str] | None) -> list[str]:
    """Names from an option that may be repeated, or list several with commas. Two commas stand for a real one."""
    parts = (part for value in values or () for part in value.replace(",,", "\0").split(","))
    return [part.replace("\0", ",").strip() for part in parts if part.strip()]


def renames(pairs: list[str] | None) -> dict[str, str]:
    """Pairs from an option that may be repeated or list several. A comma in a column's name needs no escape."""
    found: dict[str, str] = {}
    for pair in (pair for value in pairs or () for pair in re.split(r",(?=\s*\w+=)", value)):
        role, sign, name = pair.partition("=")
        if not sign:
            raise InputError(f"--columns {quote(pair)} has no equals sign. Write ROLE=NAME, as in truth=gold.")
        if (role := role.strip()) == "item" and role in found:
            found[role] += f",{name}"  # Each table of a join may have its own name for the id.
        elif found.setdefault(role, name) != name:
            raise InputError(f"--columns gives {quote(role)} both {quote(found[role])} and {quote(name)}. Keep one.")
    return found


def floors(pairs: list[str] | None) -> dict[str, float]:
    found: dict[str, float] = {}
    for pair in pairs or ():
        name, sign, floor = pair.rpartition("=")
        if not sign or name in found:
            problem = "names its class a second time" if sign else "has no equals sign"
            raise InputError(f"--min-recall {quote(pair)} {problem}. Write CLASS=SHARE once a class, as in ill=95%.")
        found[name] = parse_share(floor)
    return found


def tables(paths: list[str]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else paths


def _load_config(context: typer.Context, path: Path | None) -> None:
    """Make a file's settings the defaults: those at its top that this command has, and those under its name."""
    if path is None:
        return
    name, root = quote(path, 200), context.find_root().command
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_CONFIG_BYTES + 1)
        if len(content) > _MAX_CONFIG_BYTES:
            raise ValueError("it is over 1 MB")
        settings = tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read the options in {name}: {getattr(error, 'strerror', error)}. Give a TOML file."
        ) from None
    commands = {title: _options_of(command) for title, command in getattr(root, "commands", {}).items()}
    own, section = commands[context.info_name], settings.get(context.info_name or "", {})
    shared = {key: value for key, value in settings.items() if key not in commands}
    if not isinstance(section, dict):
        raise InputError(f"In {name}, {quote(context.info_name)} must be a table of options, as in [plan].")
    for table in (shared, section):
        if twice := [key for key in table if "_" in key and key.replace("_", "-") in table]:
            raise InputError(f"In {name}, {quote(twice[0])} is given twice, once with hyphens. Keep one.")
    defaults = {}
    for key, value in (*shared.items(), *section.items()):
        spelled = key.replace("_", "-")
        if spelled in own:
            defaults[own[spelled].name] = _as_typed(value, own[spelled].multiple, f"In {name}, {quote(key)}")
        elif key in section or not any(spelled in options for options in commands.values()):
            raise InputError(f"In {name}, {quote(key)} is no option. The options are {listing(own, 40)}.")
    context.default_map = defaults


def _options_of(command: Any) -> dict[str, Any]:
    flags = ((flag, option) for option in command.params for flag in option.opts)
    return {flag[2:]: option for flag, option in flags if flag.startswith("--") and flag != "--config"}


def _as_typed(value: Any, multiple: bool, place: str) -> Any:
    """A TOML value, as it would have been typed."""
    if isinstance(value, dict):
        values = [f"{key}={each}" for key, each in value.items()]
    else:
        values = [str(each) for each in (value if isinstance(value, list) else [value])]
        values = [each.replace(",", ",,") if isinstance(value, list) and "=" not in each else each for each in values]
    if not multiple and isinstance(value, dict | list):
        raise InputError(f"{place} takes one value, not several.")
    return values if multiple else values[0]


Config: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", callback=_load_config, is_eager=True, help="A TOML file of options. Flags override it."
    ),
]
Columns: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE=NAME", help="Which column plays a role, as in truth=gold,p_=prob_."),
]
Cluster: TypeAlias = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Items that share this (a patient, an author) are not independent.")
]
Stake: TypeAlias = Annotated[str | None, typer.Option(metavar="COLUMN", help="Multiplies each item's costs.")]
Costs: TypeAlias = Annotated[
    str | None, typer.Option(metavar="FILE", help="A table of costs: a column truth, and a column for each answer.")
]
Abstentions: TypeAlias = Annotated[
    list[str] | None, typer.Option(metavar="WORDS", help="Votes that mean no answer, as in skip,unsure.")
]
Keep: TypeAlias = Annotated[
    list[str] | None, typer.Option(metavar="COLUMNS", help="Your own columns to carry into the list, as in text,time.")
]
ErrorsBy: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMNS", help="Compare error rates across the groups of these, as in language,region."),
]
Volume: TypeAlias = Annotated[
    float | None, typer.Option(metavar="N", help="Items a week, to state reviews, mistakes and cost by the week.")
]
MaxReviews: TypeAlias = Annotated[
    int, typer.Option(metavar="N", help="Ask again while another opinion is worth its cost, up to N an item.")
]
AlarmError: TypeAlias = Annotated[
    float | None, share_option("Sound the alarm above this error. By default, that of the policy's guarantee.")
]
AlarmRecall: TypeAlias = Annotated[
    list[str] | None, typer.Option(metavar="CLASS=SHARE", help="Sound the alarm below this recall of a class.")
]
Seed: TypeAlias = Annotated[int, typer.Option(metavar="N", help="The seed of every random split.")]
AsJson: TypeAlias = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
