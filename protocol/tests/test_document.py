"""docs/protocol.md says what the declarations say."""

import re
from pathlib import Path

from dotswarm_protocol.kinds import FIELDS, all_kinds, format_of

DOCUMENT = Path(__file__).parents[2] / "docs" / "protocol.md"


def test_the_table_of_messages_has_every_kind_with_its_declared_fields():
    text, documented = DOCUMENT.read_text(encoding="utf-8"), []
    for number, name, cell in re.findall(r"(?m)^\| (\d+) (\w+) \| (?:host|board) \|(.*?)\|", text):
        fields = re.findall(r"`(\w+)(?:: (\w+))?`", cell)
        types = {field: type_name or "u32" for field, type_name in fields}
        documented.append((int(number), name, tuple(types), format_of(**types)))
    assert documented == [
        (number, kind.name, kind.record._fields, FIELDS[number])
        for number, kind in sorted(all_kinds().items())
    ]
