"""Rewrites the firmware's source before it is compiled, so that it takes less of a board's heap.

MicroPython keeps every name that it has loaded, at about 20 bytes each, and looks up a constant
whenever it is used. So this puts each constant's value in its place, and has all modules share a
few short names for their arguments and private attributes. Functions and classes keep their names,
and statements their line numbers, for tracebacks. A script on a board thus cannot pass the
firmware's arguments by name, or read its small constants, other than those in `_KEPT`.
"""

import ast
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from typing import Any

from dotswarm_protocol.kinds import format_of

_KEPT = {"CONFIG_FILE"}
_FORMATS = "FIELDS"  # The name of the table of each kind's `struct` format.
_SMALL_INTEGERS = range(-(2**30), 2**30)


def shrink(texts: dict[str, str]) -> dict[str, str]:
    """Return the rewritten source of each module. Both are keyed by the path on a board."""
    trees = {path: ast.parse(text, path) for path, text in texts.items()}
    folder = _Folder(trees)
    for path in trees:
        folder.fold(path)
    _drop_unused(trees.values(), folder.definitions)
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    shared = _shared_names(nodes)
    for tree in trees.values():
        _rename_private(tree, shared)
        for function in _outer_functions(tree):
            _rename_arguments(function, keywords)
    return {path: _on_original_lines(tree) for path, tree in trees.items()}


class _Folder:
    """Does constant folding: replaces the constants of a set of modules by their values."""

    def __init__(self, trees: dict[str, ast.Module]) -> None:
        self._trees = trees
        self._scopes: dict[str, dict[str, Any]] = {}
        self.definitions: set[ast.AST] = set()  # Assignments and imports that may now be unused.

    def fold(self, path: str) -> dict[str, Any]:
        """Rewrite a module, once. Return its constants by name; an imported module's are a dict."""
        if path not in self._scopes:
            scope = self._scopes[path] = {}
            tree = self._trees[path]
            formats = _without_field_names(tree)
            for statement in tree.body:
                if isinstance(statement, ast.ImportFrom):
                    self._note_import(path, statement, scope)
            if formats:
                scope[_FORMATS] = formats
            for statement in tree.body:
                if isinstance(statement, ast.Assign):
                    self._note_constants(_Substitution(scope).visit(statement), scope)
            _Substitution(scope).visit(tree)
        return self._scopes[path]

    def _note_import(self, path: str, statement: ast.ImportFrom, scope: dict[str, Any]) -> None:
        package = path.rpartition("/")[0].replace("/", ".")
        relative = "." * statement.level + (statement.module or "")
        source = resolve_name(relative, package).replace(".", "/")
        for alias in statement.names:
            if (module := f"{source}/{alias.name}.py") in self._trees:
                value: Any = self.fold(module)
            elif f"{source}.py" in self._trees and alias.name != _FORMATS:
                value = self.fold(f"{source}.py").get(alias.name)
            else:
                continue
            if value is not None and alias.asname != alias.name:  # `x as x` is a re-export.
                scope[alias.asname or alias.name] = value
                # Importing a module of messages also registers their formats.
                if not (isinstance(value, dict) and _FORMATS in value):
                    self.definitions.add(alias)

    def _note_constants(self, statement: ast.Assign, scope: dict[str, Any]) -> None:
        targets = [node for target in statement.targets for node in ast.walk(target)]
        names = [node.id for node in targets if isinstance(node, ast.Name)]
        if not all(name.isupper() for name in names):
            return
        values: dict[str, Any] = {}
        known = {"__builtins__": {"len": len}, "struct": struct, "const": int}
        with suppress(NameError):  # It depends on something that only a board knows.
            exec(ast.unparse(statement), known, values)
        if values and all(map(_is_foldable, values.values())):
            scope.update(values)
            self.definitions.add(statement)


def _is_foldable(value: object) -> bool:
    """Say whether a literal costs no heap: a small integer, or a text that is interned."""
    if isinstance(value, int):
        return int(value) in _SMALL_INTEGERS
    return isinstance(value, str) and len(value) <= 10


class _Substitution(ast.NodeTransformer):
    """Puts known values in place of names, and leaves out what only mypy and readers need."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self._scope = scope

    def visit_Name(self, node: ast.Name) -> ast.expr:
        """Replace a constant's name by its value."""
        return _literal(self._scope.get(node.id), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """Replace `module.CONSTANT` by the constant's value."""
        module = self._scope.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(module, dict):
            return _literal(module.get(node.attr), node)
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """Replace a lookup of a known message's format by that format."""
        self.generic_visit(node)
        if ast.unparse(node.value).endswith(_FORMATS) and isinstance(node.slice, ast.Constant):
            for scope in (self._scope, *self._scope.values()):
                if isinstance(scope, dict) and node.slice.value in scope.get(_FORMATS, ()):
                    return ast.Constant(scope[_FORMATS][node.slice.value])
        return node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        """Drop an `if TYPE_CHECKING:` block."""
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """Replace a docstring by `pass`."""
        is_docstring = isinstance(node.value, ast.Constant)
        return ast.copy_location(ast.Pass(), node) if is_docstring else self.generic_visit(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        """Turn an f-string into the call that MicroPython makes of it, whatever its quotes."""
        template, values = "", []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
                spec = f":{ast.unparse(part.format_spec)[2:-1]}" if part.format_spec else ""
                template += f"{{{conversion}{spec}}}"
                values.append(self.visit(part.value))
            else:
                template += ast.literal_eval(part).replace("{", "{{").replace("}", "}}")
        return ast.Call(ast.Attribute(ast.Constant(template), "format", ast.Load()), values, [])


def _literal(value: Any, node: ast.Name | ast.Attribute) -> ast.expr:
    if not (_is_foldable(value) and isinstance(node.ctx, ast.Load)):
        return node
    return ast.parse(repr(value), mode="eval").body  # So that a negative number gets brackets.


def _without_field_names(tree: ast.Module) -> dict[int, str]:
    """Turn each declaration of a message into its number, and return their formats.

    `STOP = define(35, job="u32")` becomes `STOP = 35`. The import of `define` becomes one literal
    with all the module's formats, since a table that grows an entry at a time keeps spare room.
    """
    formats = {}
    for index, node in reversed(list(enumerate(tree.body))):  # The import comes first.
        match node:
            case ast.Assign(
                value=ast.Call(ast.Name("define"), [ast.Constant(int(number))], keywords)
            ):
                fields = {str(field.arg): ast.literal_eval(field.value) for field in keywords}
                formats[number] = format_of(**fields)
                node.value = ast.Constant(number)
            case ast.ImportFrom(module="kinds", names=[first, *_]):
                plain = f"{_FORMATS} = {formats}"
                if first.name != _FORMATS:
                    messages = "__import__('dotswarm_protocol.messages').messages"
                    plain = f"{messages}.{_FORMATS}.update({formats})"
                tree.body[index] = ast.copy_location(ast.parse(plain).body[0], node)
    return formats


def _drop_unused(trees: Iterable[ast.Module], definitions: set[ast.AST]) -> None:
    """Remove the constants, and the imports of constants, that nothing reads any more."""
    read = {tree: set(_names(tree, ast.Load)) for tree in trees}
    for tree, names in read.items():
        for node in tree.body:
            if isinstance(node, ast.ImportFrom):
                node.names = [
                    alias
                    for alias in node.names
                    if (alias.asname or alias.name) in names
                    or not (alias in definitions or alias.name == "const")
                ]
    nodes = [node for tree in read for node in ast.walk(tree)]
    wanted = _KEPT | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    wanted |= {node.name for node in nodes if isinstance(node, ast.alias)}
    for tree in read:
        tree.body = [
            node
            for node in tree.body
            if (node.names if isinstance(node, ast.ImportFrom) else node not in definitions)
            or wanted.intersection(_names(node, ast.Store))
        ]


def _names(tree: ast.AST, context: type[ast.expr_context]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, context):
            yield node.id


def _shared_names(nodes: list[ast.AST]) -> set[object]:
    """Return the names that may be used outside their module, or that tracebacks show."""
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    bases = {ast.unparse(base).rpartition(".")[2] for node in classes for base in node.bases}
    shared: set[object] = set()
    for node in nodes:
        match node:
            case ast.ClassDef(name) if name in bases:
                shared |= {name, *(getattr(inner, "attr", None) for inner in ast.walk(node))}
            case ast.Attribute(ast.Name("self")):
                pass
            case ast.Attribute(attr=name) | ast.FunctionDef(name) | ast.ClassDef(name):
                shared.add(name)
            case ast.alias(name, other):
                shared |= {name, other}
            case ast.Constant(str(name)):
                shared.add(name)
            case ast.Global(names) | ast.Nonlocal(names):
                shared.update(names)
    return shared


def _rename_private(tree: ast.Module, shared: set[object]) -> None:
    """Number the private attributes that a module's classes set: `_0`, `_1` and so on."""
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    own -= {*shared, *_names(tree, ast.Store)}  # A class may give an attribute a default.
    numbers = {name: n for n, name in enumerate(sorted(name for name in own if name[0] == "_"))}
    for node in attributes:
        if node.attr in numbers:
            node.attr = f"_{numbers[node.attr]}"


def _outer_functions(parent: ast.Module | ast.ClassDef) -> Iterator[ast.FunctionDef]:
    for node in parent.body:
        if isinstance(node, ast.FunctionDef):
            yield node
        elif isinstance(node, ast.ClassDef):
            yield from _outer_functions(node)


def _rename_arguments(function: ast.FunctionDef, keywords: set[str | None]) -> None:
    """Rename a function's arguments to `_0`, `_1` and so on, except those passed by name."""
    inside = [node for statement in function.body for node in ast.walk(statement)]
    kept = {"self", *keywords}
    for node in inside:  # These bind a name without an `ast.Name`.
        kept.update(getattr(node, field, None) for field in ("name", "asname"))
        kept.update(node.names if isinstance(node, ast.Nonlocal) else ())
    arguments = function.args.args
    names = [argument.arg for argument in arguments if argument.arg not in kept]
    short = {name: f"_{number}" for number, name in enumerate(names)}
    for node in (*arguments, *inside):
        if isinstance(node, ast.arg):
            node.arg = short.get(node.arg, node.arg)
        elif isinstance(node, ast.Name):
            node.id = short.get(node.id, node.id)


def _on_original_lines(tree: ast.Module) -> str:
    """Write a module's source, with each statement on the line where it began."""
    for node in ast.walk(tree):
        # With the brackets that `unparse` adds, MicroPython would allocate for `a, b = c, d`.
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple) and node.value.elts:
            node.value = ast.Name(ast.unparse(node.value)[1:-1], ast.Load())
    text = "\n".join(line for line in ast.unparse(tree).split("\n") if line)
    starts = {
        new.lineno: old.lineno
        for old, new in zip(_statements(tree), _statements(ast.parse(text)), strict=True)
    }
    lines: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        lines += [""] * (starts.get(number, 0) - 1 - len(lines)) + [line]
    return "\n".join(lines) + "\n"


def _statements(tree: ast.Module) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
