"""Undoes what loggers put around their readings: stamps, tags, brackets and each value's name."""

import re
from collections import Counter
from collections.abc import Iterator

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed

from .kinds import CLOCK, CTIME, DATE, HALF_DAY, UNIT, ZONE
from .notes import Notes, name_lines, preview
from .text import last_lines, lines_of, replace_all

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LEVEL = r"(?:DEBUG|INFO|WARN(?:ING)?|ERROR|NOTICE|TRACE)\b"
# After a time and a space, -1000 is a zone only if most lines have one. Otherwise it is a reading.
_SPACED_OFFSET = re.compile(
    rf".*?{CLOCK}(?:[.,:]\d+)?(?:{HALF_DAY})? [+-](?:0\d|1[0-4])(?:00|30|45)\b"
)
_PLAIN_ZONE = rf"(?! [+-]\d{{4}})(?:{ZONE})"
_BEFORE_NUMBER = r"(?=[(\[]?[-+]?\.?\d)"
_TAG = re.compile(
    r"""(?:[^\W\d][^,;\t"]{0,80}?(?:: | ?= ?| -?> | - )"""  # As in "accel: ".
    r"|\[[A-Za-z][\w .-]*\]:? |[-=]?>+ "
    rf"|(?:[A-Za-z_]+:)+|(?!{DATE} )\w+(?:/[\w.-]+)+ )"  # As in "INFO:root:", and an MQTT topic.
    rf" *{_BEFORE_NUMBER}"
)
_WORDS = re.compile(rf"""[^\W\d][^,;\t"]{{0,80}}? {_BEFORE_NUMBER}(?=[^\s,;]+[,;])""")
_BRACKETED = re.compile(r"^ *(?:\(([^,\n]*+,.*)\)|\[([^, \n]*+[, ].*)\]),? *$", re.MULTILINE)
_BYTES = re.compile(r"^b'(.*?)(?:\\[rn])*'$", re.MULTILINE)  # As Python prints a serial line.
_SEMICOLON = re.compile(
    r"^([^;,\n]*+,(?:[^;,\n]*+,|(?<=\.\d,)|(?<=\.\d\d,))[^;\n]*);$", re.MULTILINE
)
_PAIR = re.compile(
    r"""[\s,;|{>]*+["']?(?P<name>[^\W\d][^,;=\t"'{}|]{0,60}?)["']? *[:=] *"""
    rf"""(?:["'](?P<quoted>[^"'\t]*)["']|(?P<bare>[-+]?\.?\d[\w.:+-]*+(?: ?{UNIT}(?! *[:=]))?"""
    r"|-?[A-Za-z][\w/]*+(?! *[:=])))(?=[\s,;|}]|$)"
)


def strip_prefixes(text: str, notes: Notes) -> tuple[str, list[str] | None]:
    """Remove the stamp that a logger put before each line; return the text, and each line's stamp.

    A stamp is a time as text, or a number. It is "" for a line without one.
    """
    if "\x1b" in text:
        text = replace_all(_COLOUR, "", text)
    sample = last_lines(text)
    prefix = _prefix(ZONE if _most_lines(_SPACED_OFFSET, sample) else _PLAIN_ZONE)
    found = _most_lines(prefix, sample)
    if not found:
        return text, None
    notes.skipped.append(f"the stamp before each line ({preview(found[0])})")
    stamps = [_stamp(prefix.match(line)) for line in lines_of(text)]
    return replace_all(prefix, lambda match: match["quote"], text), stamps


def strip_tags(text: str, is_stamped: bool, notes: Notes) -> str:
    """Remove the words before each line's numbers, as in `accel: 1,2,3`, and any brackets."""
    sample = last_lines(text)
    # Without a stamp, words and a number are more likely a row's label, such as "Room 12".
    tags = _most_lines(_TAG, sample) or (_most_lines(_WORDS, sample) if is_stamped else [])
    patterns = Counter(re.sub(r"\d+", r"\\d+", re.escape(tag.strip())) for tag in tags)
    # A tag that comes once belongs to a message.
    usual = [pattern for pattern, count in patterns.items() if count > 1 or len(patterns) == 1]
    if usual and 2 * sum(map(patterns.__getitem__, usual)) > len(sample):
        either = re.compile(rf"^ *(?:{'|'.join(sorted(usual, key=len)[::-1])}) *", re.MULTILINE)
        text = replace_all(either, "", text)
        shown = [next(t.strip() for t in tags if re.fullmatch(one, t.strip())) for one in usual]
        notes.skipped.append(f"the words before each line ({listed(map(preview, shown), 3)})")
        if len(usual) > 1:
            notes.remarks.append("lines with different words before them count as one series")
    for wrapping in (_BYTES, _BRACKETED, _SEMICOLON):
        if _most_lines(wrapping, last_lines(text)):
            text = replace_all(wrapping, lambda found: found[found.lastindex or 0], text)
    return text


def tabulate_pairs(text: str, notes: Notes) -> tuple[str, list[str]] | None:
    """Rewrite lines such as `x:1,y:2`, or flat JSON, as a table with tabs; return its names too.

    A row may span lines, and ends before a name comes again. It stays on the line where it starts.
    Text of another form gives None.
    """
    sample = last_lines(text)
    if 2 * sum(bool(_pairs(line)) for line in sample) <= len(sample):
        return None
    counts = Counter(name for line in lines_of(text) for name in _pairs(line))
    most = max(counts.values())
    # A name that comes once belongs to a message.
    names = [name for name, count in counts.items() if count > 1 or most < 4]
    if len(names) * (text.count("\n") + 1) > 8 * len(text) and most > 1:
        raise InputError(
            f"{notes.file} names {len(names):,} values, and each line has few of them. "
            "Save it as CSV, with a column for each."
        )
    others: list[int] = []
    table = "".join(_rows(text, names, others))
    if others:
        notes.skipped.append(f"{name_lines(others)} (no named values)")
    return table if text.endswith("\n") else table.removesuffix("\n"), names


def _prefix(zone: str) -> re.Pattern[str]:
    """Return the pattern of what loggers put before a line, whose time may end in this `zone`."""
    stamp = (
        rf"(?>{CTIME}|(?:{DATE}(?:T|,? +))?{CLOCK}(?:[.:]\d+|,\d{{3}}(?=[ \]]))?"
        rf"(?:{HALF_DAY})?(?:{zone})?)"
    )
    return re.compile(
        r'^ *(?P<quote>"?)'  # A spreadsheet may have saved the log again.
        rf"(?:\[ *(?P<bracketed>{stamp}|\d+(?:\.\d+)?) *\](?![,;]|$):?"  # Terminals, and dmesg.
        r"|[EWIDV] \((?P<ms>\d+)\)"  # ESP-IDF.
        r"|(?P<count>\d+(?:\.\d+)?)(?::| ->)(?= )"
        # Arduino, syslog and Python's logging. A stamp before a separator is a column instead.
        rf"|(?P<bare>{stamp})(?: *-?>|:(?= )|(?= +[^\s,;|])|(?= \| {_LEVEL})"
        r"|(?=\t[^\t\n,]*(?:\.\d+,|,\d+,))))"
        rf"(?: *(?:\[[A-Za-z][^\]\n]*\]:?|{_LEVEL}:?|[-|](?= )))*[ \t]*",
        re.MULTILINE,
    )


def _rows(text: str, names: list[str], others: list[int]) -> Iterator[str]:
    """Yield each row with a line end for each of its lines. Other lines' numbers go to `others`."""
    row: dict[str, str] = {}
    known, lines = set(names), 0

    def ended() -> str:
        return "\t".join(row.get(name, "") for name in names if row) + "\n" * lines

    for number, line in enumerate(lines_of(text), 1):
        pairs = _pairs(line)
        if pairs.keys().isdisjoint(known):
            if line.strip():
                others.append(number)
        elif not row or not pairs.keys().isdisjoint(row):
            yield ended()
            row, lines = pairs, 0
        else:
            row |= pairs
        lines += 1
    yield ended()


def _pairs(line: str) -> dict[str, str]:
    """Return a line's values by name, or nothing if it holds anything else."""
    pairs: dict[str, str] = {}
    at = 0
    while found := _PAIR.match(line, at):
        name, at = found["name"], found.end()
        pairs[f"{name} ({len(pairs) + 1})" if name in pairs else name] = (
            found["bare"] or found["quoted"]
        )
    return {} if line[at:].strip(" \t,;|}") else pairs


def _most_lines(pattern: re.Pattern[str], lines: list[str]) -> list[str]:
    """Return what a pattern matches at the start of each line, if it does in most of them."""
    found = [match[0] for match in map(pattern.match, lines) if match]
    return found if 2 * len(found) > len(lines) else []


def _stamp(prefix: re.Match[str] | None) -> str:
    if prefix is None:
        return ""
    return prefix["bracketed"] or prefix["bare"] or prefix["count"] or f"{prefix['ms']}e-3"
