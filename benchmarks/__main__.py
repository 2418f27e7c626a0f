"""Time training and inference in skgm and its peers, from one start, in float64."""

from __future__ import annotations

import argparse
import math
import os
import platform
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_info

from .libraries import VARIANTS
from .measure import (
    CHECK_ITERATIONS,
    FIRST_FITS,
    Result,
    isolated,
    save_problem,
    time_first_fit,
    time_library,
    time_products,
    time_scaling,
    time_startup,
)
from .workloads import WORKLOADS

_ROW = "  {:<22}{:>13}{:>9}{:>9}{:>10}{:>16}"
_COLUMNS = "ms/iteration", "ratio", "peak MB", "extra MB", "log likelihood"
_LEGEND = f"""\
ratio: time over skgm's.  peak: the process's resident memory.
extra: its growth after the library and the data were loaded, compilers included.
log likelihood: of a frame, after {CHECK_ITERATIONS} iterations.
Workloads that decode show the mean state there."""


def compare(name: str, scale: float, folder: Path) -> None:
    """Print a workload's table."""
    workload = WORKLOADS[name]
    whole, part = folder / "whole", folder / "part"
    shape = isolated(save_problem, name, scale, whole)
    n_frames = math.prod(shape[:-1])
    print(f"\n{name}: {' x '.join(map(str, shape))}; {workload.description}")
    print(_ROW.format("", *_COLUMNS))
    ours = None
    for library in ("skgm", *workload.peers):
        if find_spec(library) is None:
            print(f"  {library} is not installed; `make bench` installs the peers")
            continue
        fraction = workload.fractions.get(library)
        if fraction:
            fewer = math.prod(isolated(save_problem, name, scale * fraction, part)[:-1])
        label, result = _fastest(library, part if fraction else whole)
        ours = ours or result
        row = [
            f"{result.seconds * n_frames * 1e3:.3f}",
            f"{result.seconds / ours.seconds:.2f}",
        ]
        if fraction:
            note = f"  extrapolated from {fewer} frames"
            print(_ROW.format(label, *row, "", "", "").rstrip() + note)
        else:
            row += [f"{result.peak:.0f}", f"{result.extra:.0f}"]
            print(_ROW.format(label, *row, f"{result.log_likelihood:.6f}"))
    if workload.maps and ours:
        seconds = isolated(time_products, name)
        print(
            f"  its matrix products alone: {seconds * n_frames * 1e3:.3f} ms; "
            f"skgm takes {ours.seconds / seconds:.1f} times as long"
        )


def _fastest(library: str, path: Path) -> tuple[str, Result]:
    results = {}
    for settings in VARIANTS.get(library, [{}]):
        label = " ".join([library, *settings.values()])
        results[label] = isolated(time_library, library, path, settings)
    return min(results.items(), key=lambda item: item[1].seconds)


def scaling(scale: float, folder: Path) -> None:
    """Print skgm's cost at one and ten times each workload's size."""
    row = "  {:<22}{:>12}{:>10}{:>14}"
    print("\nscaling: skgm alone; memory is the most that a fit holds beyond the data")
    print(row.format("", "frames", "ns/frame", "allocated MB"))
    for name in (name for name, workload in WORKLOADS.items() if workload.maps):
        for factor in (1, 10):
            n_frames, seconds, memory = isolated(time_scaling, name, scale * factor)
            cost = f"{seconds * 1e9:.0f}", f"{memory:.1f}"
            print(row.format(f"{name} x{factor}", n_frames, *cost))


def startup(scale: float, folder: Path) -> None:
    """Print the cost of compiling the kernels, and of loading them."""
    print("\nstartup: a new process imports skgm and fits each workload on little data")
    for label in ("empty cache", "filled cache"):
        importing, fitting = isolated(time_startup, str(folder / "numba"))
        print(f"  {label:<14}import {importing:.2f} s, first fits {fitting:.2f} s")
    row = "  {:<24}{:>13}{:>14}"
    print("\nfirst fit: CPU seconds for 300 frames, in a new process on one thread")
    print(row.format("", "empty cache", "filled cache"))
    for name in FIRST_FITS:
        runs = [isolated(time_first_fit, name, str(folder / name)) for _ in range(2)]
        print(row.format(name, *(f"{seconds:.2f}" for seconds in runs)))


def main() -> None:
    checks = {"scaling": scaling, "startup": startup}
    known = [*WORKLOADS, *checks]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workload", nargs="*", help=f"any of {known}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the data")
    args = parser.parse_args()
    if unknown := [name for name in args.workload if name not in known]:
        parser.error(f"unknown workload {unknown}; choose from {known}")
    if not 0 < args.scale < math.inf:
        parser.error("--scale must be a positive number")

    sys.stdout.reconfigure(line_buffering=True)
    _print_setting()
    # Fill the usual cache, so that compiling never counts in skgm's memory.
    isolated(time_startup, None)
    for name in args.workload or known:
        with TemporaryDirectory() as folder:
            if name in checks:
                checks[name](args.scale, Path(folder))
            else:
                compare(name, args.scale, Path(folder))


def _print_setting() -> None:
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {sys.version.split()[0]}"
    )
    peers = {peer for workload in WORKLOADS.values() for peer in workload.peers}
    modules = ["numpy", "numba", "jax", "torch", *sorted(peers - {"sklearn"})]
    packages = ["scikit-learn", *filter(find_spec, modules)]
    print(", ".join(f"{package} {version(package)}" for package in packages))
    for pool in threadpool_info():
        print(pool["internal_api"], pool["version"], pool.get("architecture", ""))
    for name, value in os.environ.items():
        if name.endswith("_NUM_THREADS"):
            print(f"{name}={value} is set, so not every library may use all cores.")
    print(_LEGEND)


if __name__ == "__main__":
    main()
