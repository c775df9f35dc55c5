"""The balanced baseline: uncoded shares, sized by the boards' speeds in one pilot product."""

from dataclasses import dataclass

from dotswarm._common.exports import public_in_codes

from .uncoded import Uncoded


@public_in_codes
@dataclass
class Balanced(Uncoded):
    """Each row stored once, in shares sized by one pilot product. Every board must answer.

    `Fleet.load` uploads equal shares, times a product, and uploads them again in proportion to the
    speeds that it saw. No code beats this while speeds stay constant and no board fails.

    Args:
        redundancy: Must be 1 or None.
    """

    name = "balanced"
    needs_pilot = True
