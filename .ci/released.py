"""Holds each report that a released version saved against its model, in the corpus that may lie beside the checkout."""

import sys
from pathlib import Path

import rfgraph

shared = Path(sys.argv[1])
reports = sorted((shared / "released").glob("*.json"))
results = {path.name: rfgraph.check(next((shared / "corpus").glob(f"*/{path.stem}")), path) for path in reports}
for name, result in results.items():
    print(f"{name}: {result}")
sys.exit(not (results and all(results.values())))
