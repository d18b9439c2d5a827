"""How far a measured rate may lie from the true one."""

from math import sqrt

Z_95 = 1.959964


def wilson(passed: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a rate; (0, 1) when nothing was measured."""
    if trials == 0:
        return 0.0, 1.0
    centre = passed + Z_95**2 / 2
    spread = Z_95 * sqrt(passed * (trials - passed) / trials + Z_95**2 / 4)
    scale = trials + Z_95**2
    low = 0.0 if passed == 0 else (centre - spread) / scale
    high = 1.0 if passed == trials else (centre + spread) / scale
    return low, high
