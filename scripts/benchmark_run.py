"""What `Tiling.run` costs beside the model: a narrow U-Net from one memory map to another. For Linux.

python scripts/benchmark_run.py [SIDE]

It needs 8 bytes a pixel in the temporary folder. Exit 1 if `run` adds more than 5%, or takes 500 MB.
"""

import re
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from models import Net

import rfgraph

WIDTHS = (8, 16, 32, 64)


def unet():
    net = Net((1, 1, "height", "width"))

    def block(x, wide, narrow):
        x = net.op("Relu", net.conv(x, 3, pad=1, channels=(wide, narrow)))
        return net.op("Relu", net.conv(x, 3, pad=1, channels=(narrow, narrow)))

    skips = [block("x", 1, WIDTHS[0])]
    for above, width in pairwise(WIDTHS):
        skips.append(block(net.pool(skips[-1], 2, 2), above, width))
    x = skips.pop()
    for width in reversed(WIDTHS[:-1]):
        joined = net.op("Concat", skips.pop(), net.deconv(x, 2, 2, channels=(2 * width, width)), axis=1)
        x = block(joined, 2 * width, width)
    net.conv(x, 1, channels=(WIDTHS[0], 1))
    return net.model()


class OwnMemory(threading.Thread):
    """The peak of what the process holds apart from mapped files, whose pages the system drops as it needs to."""

    peak = 0

    def run(self):
        while True:
            kilobytes = re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]
            self.peak = max(self.peak, int(kilobytes) << 10)
            time.sleep(0.05)


def main(side, folder):
    shape, memory = (1, 1, side, side), OwnMemory(daemon=True)
    memory.start()
    x, y = (np.lib.format.open_memmap(folder / name, "w+", np.float32, shape) for name in ("x.npy", "y.npy"))
    numbers = np.random.default_rng(0)
    for row in x[0, 0]:
        row[:] = numbers.standard_normal(side, np.float32)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # so that this thread's CPU time is all of it, however busy the machine is
    model, times = unet(), []
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def function(piece):
        start = time.thread_time()
        (result,) = session.run(None, {"x": piece})
        times.append(time.thread_time() - start)
        return result

    plan = rfgraph.analyze(model, shape).tiling()
    start = time.thread_time()
    plan.run(function, x, out=y)
    added = (time.thread_time() - start) / sum(times) - 1
    print(f"{side}x{side} in {len(times)} pieces: the model took {sum(times):.1f} s, and run added {added:.1%}")
    print(f"Peak memory of its own: {memory.peak / 1e6:.0f} MB")
    return added > 0.05 or memory.peak >= 500e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 16384, Path(scratch)))
