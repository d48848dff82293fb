"""Starts the replay process, follows its progress, and holds it to a time limit."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tb_optrace.errors import OpTraceError
from tb_optrace.model.graph import Graphs
from tb_optrace.replay import protocol

DEFAULT_SECONDS = 300.0
NEEDS_TENSORFLOW = "Replaying Grappler needs TensorFlow, which is not installed here."
_COMMAND = (sys.executable, "-m", "tb_optrace.replay.child")

Progress = Callable[[int, int, str], None]


class ReplayError(OpTraceError):
    pass


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def run_child(
    task: str, graphs: Graphs, progress: Progress | None = None, seconds: float = DEFAULT_SECONDS
) -> dict[str, Any]:
    if not has_tensorflow():
        raise ReplayError(NEEDS_TENSORFLOW)
    # The replay is for described devices, so it must not take a real GPU from a trainer.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    with tempfile.TemporaryFile() as request:
        request.write(protocol.pack(graphs))
        request.seek(0)
        with subprocess.Popen(
            [*_COMMAND, task],
            stdin=request,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            cwd=Path(__file__).parent,
        ) as child:
            timer = threading.Timer(seconds, child.kill)
            timer.daemon = True
            timer.start()
            try:
                return _follow(child, progress)
            except EOFError:
                if timer.finished.wait(0.1):
                    raise ReplayError(f"The replay was stopped after {seconds:g} s.") from None
                raise ReplayError(f"The replay crashed, with status {child.wait()}.") from None
            finally:
                timer.cancel()
                child.kill()


def _follow(child: "subprocess.Popen[bytes]", progress: Progress | None) -> dict[str, Any]:
    for line in child.stdout or ():
        with contextlib.suppress(ValueError):  # Printed while TensorFlow was imported.
            message = json.loads(line)
            if "error" in message:
                raise ReplayError(f"Grappler cannot optimize this graph: {message['error']}.")
            if "result" in message:
                return dict(message["result"])
            if progress:
                progress(message["done"], message["total"], message["current"])
    raise EOFError
