"""Figure 3 of Coded Edge Computing: the error with fewer quantization bits."""

from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Setting, column, distinct
from .unfinished import OURS, PAPERS, sweep

TITLE = "Coded Edge Computing, Figure 3: quantization at (15, 10) (emulated boards)"


def prepare(data: Data) -> None:
    """Read nothing: this experiment's data are synthetic."""


def run(setting: Setting) -> Outcome:
    """Measure the error of the paper's decoder and of LMMSE at each number of bits."""
    names = [PAPERS, OURS]
    widths, trials = ((8, 4), 2) if setting.quick else ((8, 7, 6, 5, 4), 50)
    rows = [row for bits in widths for row in sweep(setting, names, 10, bits, trials)]
    figure, (table,) = panels(TITLE, 1, len(names), sharey=True)
    findings = []
    for axes, name in zip(table, names, strict=True):
        for bits in distinct(rows, "bits"):
            chances, errors, stderrs = (
                column(rows, one, bits=bits, scheme=name) for one in ("chance", "error", "stderr")
            )
            axes.errorbar(chances, errors, stderrs, marker=".", label=f"{bits} bits")
            findings.append(
                f"{name}, {bits} bits: error {errors[0]:.2f} at chance 0, "
                f"{errors[len(errors) // 2]:.2f} at 0.5 and {errors[-1]:.2f} at 1."
            )
        axes.set(title=name, xlabel="Chance of an unfinished row")
    table[0].set_ylabel("2-norm of the error, ± standard error")
    legend_below(figure, len(widths))
    return Outcome(rows, figure, findings)
