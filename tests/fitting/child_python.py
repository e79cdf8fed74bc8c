"""A fresh interpreter, for what is settled at import or belongs to a whole process."""

import json
import os
import subprocess
import sys


def run_python(script, *arguments, **environment):
    """Run `script` with extra environment variables, and return the JSON that it prints."""
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
