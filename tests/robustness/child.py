"""Runs a script in a process of its own, so that a crash or a hang fails one test and not the run."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import os, sys, threading, time\nimport numpy as np\nimport mindgrad as mg\nfrom mindgrad import nn\n"
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")


def run_script(folder, body):
    return run_source(folder, PRELUDE + textwrap.dedent(body))


def run_source(folder, source):
    script = folder / "script.py"
    script.write_text(source, encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
