"""The paper's own part of `steelyard reproduce`, on SogouC, as a whole process."""

import sys
import tempfile

from benchmarks import workloads
from benchmarks.harness import record, run, whole_process


def paper():
    command = [sys.executable, "-m", "steelyard", "reproduce", workloads.sogouc_folder()]
    command += ["--encoding", "gb18030", "--encoding-errors", "replace", "--paper-only", "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = whole_process([*command, "-o", folder])
    ours = f"{seconds:.0f} s, {megabytes:.0f} MB"
    record("The paper's experiment, SogouC", ours)


PARTS = {"paper": paper}

if __name__ == "__main__":
    run(PARTS)
