"""Prints figures beside their targets."""

import statistics
import subprocess
import sys


def spread(samples, digits=3):
    """The median, and the range of the samples."""
    middle = f"{statistics.median(samples):.{digits}g}"
    return (
        f"{middle} ({min(samples):.{digits}g} to {max(samples):.{digits}g})"
        if len(samples) > 1
        else middle
    )


def line(what, samples, unit="", at_most=None, at_least=None):
    samples = samples if isinstance(samples, list) else [samples]
    middle, verdict = statistics.median(samples), ""
    if at_most is not None:
        verdict = f"  target <= {at_most:.3g}: {'met' if middle <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"  target >= {at_least:.3g}: {'met' if middle >= at_least else 'MISSED'}"
    print(f"{what:<62}{spread(samples)} {unit}{verdict}", flush=True)


def ratios(numerators, denominators):
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def in_fresh_process(module, *arguments):
    subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)], check=True)
