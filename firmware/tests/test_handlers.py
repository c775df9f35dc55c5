"""A board reads a message's fields by position. These tests hold it to the declared names."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import dotswarm_node
from dotswarm_protocol.kinds import all_kinds

FIRMWARE = Path(dotswarm_node.__file__).parent
KINDS = all_kinds()
FROM_BOARDS_ONLY = {
    "HELLO",
    "GOODBYE",
    "REPLY",
    "RESULT",
    "PARTIAL",
    "WINDOW",
    "SAMPLES",
    "COMBINATION",
}
FOR_RELEASED_BOARDS_ONLY = {"SENSE"}
SERVED_BY_A_CLOSURE = {"UPDATE"}  # It has no field but its ticket.


def kind_of(expression):
    """Return the kind that an expression such as `messages.RUN` names."""
    return getattr(import_module(f"dotswarm_protocol.{expression.value.id}"), expression.attr)


def role_handlers():
    """Yield the kind and the method of each entry in a role's `handlers`."""
    for path in sorted([*FIRMWARE.glob("roles/*.py"), *FIRMWARE.glob("updates/*.py")]):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        methods = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        for node in nodes:
            match node:
                case ast.AnnAssign(ast.Attribute(attr="handlers"), value=ast.Dict(kinds, values)):
                    for kind, value in zip(kinds, values):
                        yield kind_of(kind), methods[value.attr]


def node_branches():
    """Yield the kind and the targets of each statement in which the node unpacks a known kind."""
    for node in ast.walk(ast.parse((FIRMWARE / "node.py").read_text(encoding="utf-8"))):
        match node:
            case ast.Assign(
                [ast.Tuple([fields, _])],
                ast.Call(ast.Attribute(attr="unpack"), [ast.Attribute() as kind, _]),
            ):
                yield kind_of(kind), fields


def misnamed(targets, kind):
    """Return the pairs of a local variable and a declared field whose names differ."""
    pairs = zip(map(ast.unparse, targets.elts), kind.record._fields, strict=True)
    return [(local, declared) for local, declared in pairs if local not in (declared, "_")]


def cases(pairs):
    return [pytest.param(kind, node, id=kind.name) for kind, node in pairs]


@pytest.mark.parametrize(("kind", "handler"), cases(role_handlers()))
def test_a_role_unpacks_fields_once_under_their_declared_names(kind, handler):
    argument = handler.args.args[1].arg
    uses = [n for n in ast.walk(handler) if isinstance(n, ast.Name) and n.id == argument]
    unpackings = [n for n in handler.body if isinstance(n, ast.Assign) and n.value in uses]
    assert len(uses) == len(unpackings) <= 1, "it indexes the fields, or passes them on"
    if unpackings:
        assert misnamed(unpackings[0].targets[0], kind) == []
    else:
        assert kind.record._fields == ("ticket",)  # The node itself echoes that.


@pytest.mark.parametrize(("kind", "targets"), cases(node_branches()))
def test_the_node_unpacks_fields_under_their_declared_names(kind, targets):
    if isinstance(targets, ast.Tuple):
        assert misnamed(targets, kind) == []
    else:
        assert (targets.id, kind.record._fields) == ("_", ("ticket",))


def test_every_kind_that_a_board_receives_has_one_handler():
    handled = [kind.name for kind, _ in (*role_handlers(), *node_branches())]
    assert sorted(handled) == sorted(
        {kind.name for kind in KINDS.values()}
        - FROM_BOARDS_ONLY
        - FOR_RELEASED_BOARDS_ONLY
        - SERVED_BY_A_CLOSURE
    )
