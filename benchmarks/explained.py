"""The share of a training step's changed nodes that the diff explains.

Run it as `python -m benchmarks.explained MODEL`.
"""

import sys
import tempfile

import tb_optrace
from benchmarks import models
from benchmarks.report import line


def main(name):
    model, (x, y) = models.build(name)
    with tempfile.TemporaryDirectory() as logdir:
        model.fit(
            x, y, batch_size=len(x), verbose=0, callbacks=[tb_optrace.OpTraceCallback(logdir)]
        )
        explained = tb_optrace.load(logdir).diff()[0]["explained"]
    line(f"{name}: changed nodes explained", 100 * explained, "%", at_least=99)


if __name__ == "__main__":
    main(sys.argv[1])
