"""What reading a verdict imports."""

import subprocess
import sys


def test_reading_a_verdict_loads_no_scipy():
    code = "import sys, sweeps.verdicts; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
