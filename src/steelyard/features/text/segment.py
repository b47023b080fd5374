"""Chinese segmentation on several cores.

rjieba holds the GIL, so each thread hands its text to a process. These are plain subprocesses:
``multiprocessing`` would run the user's script again, and is barred inside daemonic workers.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from array import array
from typing import Self

import numpy as np

from steelyard.features.text import segment_worker
from steelyard.features.text.characters import Stream, to_text
from steelyard.features.text.kernels import Positions, extract_han

_WORTH_A_PROCESS = 1_000_000
"""Chinese characters that take about as long to segment as the dictionary takes to load."""


class Segmenter:
    """Serves the threads of one job of ``n_batches``, and ends its processes on exit."""

    def __init__(self, user_words: tuple[str, ...], n_batches: int, parallel: bool) -> None:
        self._user_words = user_words
        self._n_batches = n_batches
        self._may_spawn = parallel and bool(sys.executable) and not hasattr(sys, "frozen")
        self._workers: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers.values():
            with contextlib.suppress(OSError), worker:
                worker.kill()

    def word_lengths(self, stream: Stream) -> Positions:
        """The lengths that ``find_words`` takes."""
        runs = np.empty_like(stream)
        runs = runs[: extract_han(stream, runs)]
        if not len(runs):
            return runs
        lengths = np.frombuffer(self._cut(to_text(runs)), np.uint32)
        # The kernel trusts these to keep it inside the stream.
        ends = lengths.cumsum(dtype=np.intp)
        at_space = runs[ends - 1] == ord(" ")
        n_runs = np.count_nonzero(runs == ord(" "))
        if ends[-1] != len(runs) or np.count_nonzero(lengths[at_space] == 1) != n_runs:
            raise RuntimeError("rjieba returned words that do not add up to the text.")
        return lengths

    def _cut(self, runs: str) -> "array[int]":
        if self._may_spawn and (self._workers or len(runs) * self._n_batches > _WORTH_A_PROCESS):
            try:
                return self._cut_in_worker(runs)
            except (OSError, EOFError, pickle.UnpicklingError):
                # Where no interpreter can be started, one core gives the same words.
                self._may_spawn = False
        return segment_worker.word_lengths(runs, self._user_words)

    def _cut_in_worker(self, runs: str) -> "array[int]":
        thread = threading.get_ident()
        if thread not in self._workers:
            self._workers[thread] = subprocess.Popen(
                [sys.executable, "-P", "-S", segment_worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        worker = self._workers[thread]
        assert worker.stdin is not None
        assert worker.stdout is not None
        pickle.dump((runs, self._user_words), worker.stdin)
        worker.stdin.flush()
        lengths: array[int] = pickle.load(worker.stdout)
        return lengths
