"""The time to analyse a live ResNet-50, beside that to export it and that of torchinfo's summary.

    pip install torchvision torchinfo onnxscript
    python scripts/benchmark_torch.py

Each is timed in a process of its own, after the model is built, as CPU time on one thread.
A first call includes the tool's imports. PyTorch's own imports leave a full garbage collection due, of about 0.2 s,
which falls on whichever call happens to come next; so it is made before the clock starts.
"""

import os
import subprocess
import sys
from importlib.util import find_spec

PACKAGES = ("torchvision", "torchinfo", "onnxscript")
CALLS = {
    "rfgraph.analyze": "import rfgraph; str(rfgraph.analyze(model, (1, 3, 224, 224)))",
    "torchinfo.summary": "import torchinfo; str(torchinfo.summary(model, (1, 3, 224, 224), verbose=0))",
    "torch.onnx.export": "torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), folder + '/m.onnx', verbose=False)",
}
TIMER = """
import gc, sys, tempfile, time, torch, torchvision
torch.set_num_threads(1)
model = torchvision.models.resnet50().eval()
gc.collect()
with tempfile.TemporaryDirectory() as folder:
    for _ in range(2):
        start = time.process_time()
        exec(sys.argv[1])
        print("seconds", time.process_time() - start)
"""


def first_and_second(call):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    output = subprocess.run(
        [sys.executable, "-c", TIMER, call], env=environment, capture_output=True, check=True
    ).stdout
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith(b"seconds")]


def is_installed():
    return all(map(find_spec, PACKAGES))


def comparison(runs):
    """The titles and the rows of a table."""
    best = {name: [*map(min, zip(*(first_and_second(call) for _ in range(runs))))] for name, call in CALLS.items()}
    ours = best["rfgraph.analyze"][0]
    rows = [[name, f"{first:.2f} s", f"{later:.2f} s", f"{ours / first:.3f}"] for name, (first, later) in best.items()]
    return ["Live ResNet-50", "First call", "Second call", "rfgraph's first call over this"], rows


if __name__ == "__main__":
    from benchmark import table

    if not is_installed():
        sys.exit(f"pip install {' '.join(PACKAGES)}")
    table(*comparison(runs=3))
