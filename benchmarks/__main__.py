"""Every benchmark in turn, each in a process of its own. It takes about 90 minutes on two cores."""

import subprocess
import sys

NAMES = (
    "kernels",
    "spark_svm",
    "overhead",
    "national",
    "ingest",
    "nightly",
    "tables",
    "history",
    "scale",
    "commands",
    "updates",
    "accuracy",
    "alerts",
    "episodes",
    "minnesota",
    "holidays",
    "weather",
    "faults",
    "hours",
    "refresh",
    "places",
    "ablation",
)

failed = []
for name in sys.argv[1:] or NAMES:
    print(f"## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
