"""Runs import-linter, and adds a kind of contract that lists what each package may import.

import-linter's own `layers` contract holds only an order, in which a package may import every
package below it. The contracts are in pyproject.toml.
"""

import sys
from typing import Any

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output
from importlinter.cli import lint_imports


class AllowedImports(Contract):
    """Allows only the listed imports between the top-level parts of the package `container`.

    `may_import` has a row "PART: OTHER OTHER" for each part, where `*` stands for every part and
    `__init__` for the container itself. A row for a module inside a part adds to that part's row.
    Every part may import those in `shared`, unless it is one of them. A part without a row, or a
    row without a part, breaks the contract.
    """

    container: Any = fields.StringField()
    shared: Any = fields.ListField(subfield=fields.StringField())
    may_import: Any = fields.ListField(subfield=fields.StringField())

    def check(self, graph: ImportGraph, verbose: bool, **_: Any) -> ContractCheck:
        rows = {
            name: others.split()
            for name, _, others in (row.partition(":") for row in self.may_import)
        }
        names = {
            module: module.partition(".")[2] or "__init__"
            for module in (self.container, *sorted(graph.find_descendants(self.container)))
        }
        parts = {_part(name) for name in names.values()}
        faults = [f"{part} has no row in may_import." for part in sorted(parts - set(rows))]
        faults += [f"{row} has a row, but does not exist." for row in rows.keys() - names.values()]
        for module, name in names.items():
            allowed = {_part(name), *rows.get(_part(name), []), *rows.get(name, [])}
            if _part(name) not in self.shared:
                allowed.update(self.shared)
            for other in sorted(graph.find_modules_directly_imported_by(module) & names.keys()):
                if not allowed & {"*", _part(names[other])}:
                    line = graph.get_import_details(importer=module, imported=other)[0]
                    faults.append(f"{module} may not import {other} (l.{line['line_number']}).")
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for fault in check.metadata["faults"]:
            output.print_error(fault)


def _part(name: str) -> str:
    return name.partition(".")[0]


if __name__ == "__main__":
    sys.exit(lint_imports(no_cache=True, no_logo=True))
