"""Describes the Python API, the command line and the URLs of whichever dotswarm is installed."""

import dataclasses
import inspect
import re
import socket
import typing
from importlib import import_module
from pathlib import PurePath

import numpy as np
import typer

import dotswarm

# Their constructors take internal objects.
EXEMPT_CONSTRUCTORS = ("CodedMatrix", "Fleet")
EXAMPLE_URLS = [
    "emulator://?",
    "emulator://?boards=3&ram=4096,8192,16384&flash=0&speeds=1,0.5",
    "emulator://?boards=5&dead=1&link=wifi&loss=0.1&jumble=0.01&seed=3&key=on",
    "emulator://?boards=3&link=espnow&far=2",
    "emulator://?boards=2&link=uart&ber=0.00001&burst=2",
]


def internal(today, in_release):
    """Import an internal module, by its name today or by the one that it had in the release."""
    return import_module(f"dotswarm.{today if hasattr(dotswarm, '_moved') else in_release}")


def exports():
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (dotswarm, dotswarm.codes)
        for name in module.__all__
    }


def describe_api():
    facts = {}
    for name, export in exports().items():
        facts |= describe(name, export)
    for instance in _instances():
        names = sorted(name for name in vars(instance) if not name.startswith("_"))
        for name in names:
            facts.setdefault(f"dotswarm.{type(instance).__name__}.{name}", ["attribute"])
    with dotswarm.connect() as fleet:
        for name in ("kill", "restart", "pause", "resume", "join"):
            facts[f"dotswarm.Fleet.faults.{name}"] = _arguments(getattr(fleet.faults, name))
    return facts


def describe(name, export):
    """Return the facts about a module, function or class, and about a class's members."""
    if inspect.ismodule(export):
        return {name: ["module"]}
    if not inspect.isclass(export):
        return {name: ["function", *_arguments(export)]}
    own = ["class", *(f"subclass of {base.__name__}" for base in _public_bases(export))]
    own += [f"requires method {one}" for one in sorted(getattr(export, "__abstractmethods__", ()))]
    if inspect.isfunction(export.__init__) and export.__name__ not in EXEMPT_CONSTRUCTORS:
        own += _arguments(export)
    facts = {name: own}
    if dataclasses.is_dataclass(export):
        fields = [field.name for field in dataclasses.fields(export)]
        own += [f"field {number} is {field}" for number, field in enumerate(fields)]
        facts |= {f"{name}.{field}": ["attribute"] for field in fields if field[0] != "_"}
    for member in dir(export):
        if found := _member(export, member):
            facts[f"{name}.{member}"] = found
    return facts


def _public_bases(kind):
    public = list(exports().values())
    return [base for base in kind.__mro__[1:-1] if base in public or base.__module__ == "builtins"]


def _member(kind, name):
    """Return the facts about a public method, operator, property or class attribute."""
    value = inspect.getattr_static(kind, name)
    if name.startswith("_"):
        # Of special methods, only those written in a source file: not those that Python makes.
        written = inspect.isfunction(value) and inspect.unwrap(value).__code__.co_filename[0] != "<"
        if not (written and name.endswith("__") and name not in ("__init__", "__post_init__")):
            return []
    if any(name in vars(base) for base in kind.__mro__ if base.__module__ == "builtins"):
        return []
    if inspect.isfunction(value):
        return ["method", *_arguments(value, skip=1)]
    if isinstance(value, classmethod | staticmethod):
        return ["method", "callable on the class", *_arguments(getattr(kind, name))]
    if isinstance(value, property) and value.fset:
        return ["attribute", "settable"]
    if isinstance(value, str | int | float):
        return ["attribute", f"equal to {value!r}"]
    return ["attribute"]


def _arguments(function, skip=0):
    facts = []
    for number, one in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        position = f" {number}" if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
        facts.append(f"{one.name} is {one.kind.description}{position}")
        if one.default is not one.empty:
            facts.append(f"{one.name} defaults to {one.default!r}")
        elif one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            facts.append(f"requires {one.name}")
    return facts


def _instances():
    """Return objects whose constructors set attributes that their classes do not show."""
    with dotswarm.connect() as fleet:
        return [
            fleet,
            fleet.load(np.eye(4, dtype=int)),
            dotswarm.MissingBoardsWarning(["b0"]),
            dotswarm.WrongAnswerWarning(fleet.boards[0]),
        ]


def describe_commands():
    group = typer.main.get_command(internal("_cli", "cli").app)
    context = group.make_context("dotswarm", [], resilient_parsing=True)
    facts = _command("dotswarm", group)
    for name in group.list_commands(context):
        facts |= _command(f"dotswarm {name}", group.resolve_command(context, [name])[1])
    return facts


def _command(name, command):
    facts, hints, position = {name: ["command"]}, typing.get_type_hints(command.callback), 0
    for one in command.params:
        default = str(one.default) if isinstance(one.default, PurePath) else one.default
        own = [f"takes {kind}" for kind in _types(hints[one.name])]
        if one.param_type_name == "argument":
            label, position = f"argument {position}", position + 1
        else:
            label = one.opts[0]
            own += [f"spelled {flag}" for flag in one.opts[1:]]
            own += [f"negated by {flag}" for flag in one.secondary_opts]
        if one.required:
            facts[name].append(f"requires {label}")
        else:
            own.append(f"defaults to {default!r}")
        if one.envvar:
            own.append(f"read from {one.envvar}")
        facts[f"{name} {label}"] = own
    return facts


def _types(hint):
    if typing.get_origin(hint) is list:
        return [f"several {kind}" for kind in _types(*typing.get_args(hint))]
    if parts := typing.get_args(hint):
        return [kind for part in parts if part is not type(None) for kind in _types(part)]
    return [hint.__name__]


def describe_urls():
    """Read each scheme's options and choices from its refusals, which come before it connects."""
    facts = {}
    with socket.create_server(("127.0.0.1", 0)) as unused:
        for scheme in re.findall(r"(\w+)://", _refusal("none://").partition("as in")[0]):
            host = f"127.0.0.1:{unused.getsockname()[1]}" if scheme.startswith("mqtt") else ""
            listing = _refusal(f"{scheme}://{host}?none=1").partition("Its options are ")[2]
            options = re.split(", | and ", listing.rstrip("."))
            facts[f"{scheme}://"] = [f"takes {option}" for option in options]
            for option in sorted({"link", "key"} & set(options)):
                choices = re.search("one of (.*);", _refusal(f"{scheme}://?{option}=none"))[1]
                facts[f"{scheme}://"] += [f"takes {option}={one}" for one in choices.split(", ")]
    return facts | {url: _fleet(url) for url in EXAMPLE_URLS}


def _refusal(url):
    try:
        dotswarm.connect(url).close()
    except dotswarm.InputError as error:
        return str(error)
    raise AssertionError(f"{url} was accepted")


def _fleet(url):
    X, w = np.arange(120).reshape(20, 6), np.arange(6)
    with dotswarm.connect(url) as fleet:
        boards = [(board.name, board.capacity, board.flash) for board in fleet.boards]
        return [f"has the boards {boards}", f"multiplies to {(fleet.load(X) @ w).tolist()}"]
