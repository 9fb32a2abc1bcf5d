"""`python -m benchmarks [NAME...]` prints the tables of docs/benchmarks.md. Use an idle machine."""

import subprocess
import sys

BENCHMARKS = (
    "search_quality",
    "search_robustness",
    "search_gcc",
    "workflow_models",
    "precision",
    "cpu_peers",
    "tensorrt_graphs",
    "fresh_inputs",
    "many_samples",
    "parts",
    "report",
    "scaling",
    "verdicts",
    "credit",
    "intervals",
    "busy",
    "workflow_cost",
    "kernels",
)

for name in sys.argv[1:] or BENCHMARKS:
    if name not in BENCHMARKS:
        sys.exit(f"There is no benchmark '{name}'. They are {', '.join(BENCHMARKS)}.")
    # A process each, so that none inherits another's thread limits.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
