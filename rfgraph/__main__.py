from rfgraph.cli import run

run()
