"""How every benchmark measures, and the one form in which it reports.

A benchmark module defines PARTS, a dict of names to functions that call `record`, ends with
``if __name__ == "__main__": run(PARTS)``, and is listed in __main__.py.
"""

import compileall
import statistics
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import psutil
from sklearn.base import clone
from sklearn.metrics import f1_score

import steelyard
from steelyard import Note


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turn(*functions, repeats=3, patience=20.0):
    """Each function's median time. They take turns; one that has used `patience` seconds rests.

    The first is ours, and runs once beforehand so that compiling is not timed.
    """
    functions[0]()
    times = [[] for _ in functions]
    for _ in range(repeats):
        for function, taken in zip(functions, times, strict=True):
            if sum(taken) < patience:
                taken.append(seconds(function))
    return [statistics.median(taken) for taken in times]


def at_its_best(peer):
    """The peer on one core and on all, since starting workers can cost more than they save."""
    names = [name for name in peer.get_params() if name.rpartition("__")[2] == "n_jobs"][:1]
    settings = [{name: n_jobs} for name in names for n_jobs in (1, -1)] or [{}]
    return [clone(peer).set_params(**setting) for setting in settings]


def race(work, ours, peer_name, *peers, repeats=5, patience=2.0):
    """Time our function and some ways of running the peer, and record against the quickest."""
    mine, *theirs = in_turn(ours, *peers, repeats=repeats, patience=patience)
    record_speed(work, mine, peer_name, min(theirs))


def whole_process(command, env=None):
    """A command's seconds, and the peak megabytes that it and its children held together."""
    start = time.perf_counter()
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, env=env)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e6


def macro_f1(truth, predicted):
    return f1_score(truth, predicted, labels=sorted(set(truth)), average="macro", zero_division=0)


def record(work, ours, peer_name="", peer="", result=""):
    """Print one row of a Markdown table."""
    print(f"| {work} | {ours} | {peer_name} | {peer} | {result} |", flush=True)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def record_speed(work, ours, peer_name, peer):
    ratio = peer / ours
    record(work, duration(ours), peer_name, duration(peer), f"{ratio:.{1 if ratio >= 1 else 2}f}x")


def record_quality(work, ours, peer_name, peer):
    record(work, f"{ours:.3f}", peer_name, f"{peer:.3f}", f"{ours - peer:+.3f}")


def run(parts):
    """Run the parts named on the command line, or all of them."""
    warnings.simplefilter("ignore", Note)
    # As pip does for an installed package, and has done for the peers.
    compileall.compile_dir(Path(steelyard.__file__).parent, quiet=1)
    for name in sys.argv[1:] or parts:
        if name not in parts:
            sys.exit(f"No part {name}. The parts are: {', '.join(parts)}")
        parts[name]()
