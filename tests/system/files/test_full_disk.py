"""A sweep on a file system that fills up."""

import json
import os
import subprocess
import sys

import pytest

from sweeps.record import Record
from sweeps.reporting.status import summarise_sweep


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_full_disk_stops_the_sweep_which_then_resumes(small_spec, sweep, read_results, tmp_path):
    script = (
        "import json, sys; from sweeps.api import run_inline;"
        "run_inline(json.loads(sys.argv[1]), sys.argv[2])"
    )
    (tmp_path / "disk").mkdir()
    shell = 'mount -t tmpfs -o size=240k none "$3" && "$0" -c "$1" "$2" "$3"; cp -a "$3" "$4"'
    arguments = [
        sys.executable,
        script,
        json.dumps(small_spec),
        tmp_path / "disk",
        tmp_path / "runs",
    ]
    process = subprocess.run(
        ["unshare", "--mount", "sh", "-c", shell, *arguments], capture_output=True, text=True
    )
    assert "SweepError: cannot write to" in process.stderr
    assert summarise_sweep(Record(tmp_path / "runs" / "small"))["state"] == "interrupted"
    calls, reference_calls = [], []
    assert read_results(sweep(small_spec, calls=calls)) == read_results(
        sweep(small_spec, "other", calls=reference_calls)
    )
    assert len(calls) < len(reference_calls)
