"""Shows where a board's instructions go in a piece of work: `python tools/profile_rv32.py WORK`.

It runs in the checks' environment. A Python function's own instructions include the C that it
calls. Its total includes the Python and native functions that it calls too.
"""

import argparse
from collections import Counter

from benchmarks.chip_work import WORKS


def main() -> None:
    """Print the profile of the work that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=WORKS)
    parser.add_argument("--top", type=int, default=25, help="the lines of each table")
    arguments = parser.parse_args()
    measured = WORKS[arguments.work].measure()
    print(f"{WORKS[arguments.work].title}: {measured.instructions:,.0f} instructions")

    own: Counter[str] = Counter()
    total: Counter[str] = Counter()
    by_stack = measured.by_stack
    for stack, count in by_stack.items():
        names = [str(function) for function in stack] or ["(the main loop)"]
        own[names[-1]] += count
        total.update(dict.fromkeys(names, count))
    print(f"\n{'own':>12} {'share':>6} {'total':>12}  Python function")
    for name, count in own.most_common(arguments.top):
        once, share = count / measured.times, count / by_stack.total()
        print(f"{once:12,.0f} {share:6.1%} {total[name] / measured.times:12,.0f}  {name}")

    by_symbol = measured.profile.by_symbol
    whole = by_symbol.total() / measured.times
    print(f"\n{'own':>12} {'share':>6}  C symbol, of all {whole:,.0f} in the same turns")
    for name, count in by_symbol.most_common(arguments.top):
        print(f"{count / measured.times:12,.0f} {count / by_symbol.total():6.1%}  {name}")


if __name__ == "__main__":
    main()
