"""A real TensorBoard on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

# Makes `import tensorflow` fail in the server, as it does where it is not installed.
HIDE_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; "
_LAUNCH = "from tensorboard.main import run_main; run_main()"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(check, seconds=60):
    """The first truthy result of `check`. TensorBoard loads in the background."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.1)
    return result


class Server:
    def __init__(self, url, log, pid):
        self.url, self.log, self.pid = url.rstrip("/"), log, pid

    def request(self, path, **params):
        """The status, headers and body."""
        query = urllib.parse.urlencode(params)
        try:
            with _DIRECT.open(f"{self.url}/{path}?{query}", timeout=120) as reply:
                return reply.status, reply.headers, reply.read()
        except urllib.error.HTTPError as error:
            return error.code, error.headers, error.read()

    def raw(self, route, **params):
        return self.request(f"data/plugin/optrace/{route}", **params)

    def get(self, route, **params):
        status, _, body = self.raw(route, **params)
        assert status == 200, body
        return json.loads(body)

    def wait_for(self, recordings):
        """Until the server lists just these rows of `runs`."""
        eventually(lambda: self.get("runs") == recordings)


@contextlib.contextmanager
def tensorboard(logdir, *flags, fast=True, tensorflow=False, python=sys.executable, prelude=""):
    code = prelude + ("" if tensorflow else HIDE_TENSORFLOW) + _LAUNCH
    command = [
        python,
        "-c",
        code,
        "--logdir",
        os.path.abspath(logdir),
        "--host",
        "127.0.0.1",
        "--port",
        "0",
    ]
    command += [f"--load_fast={str(fast).lower()}", "--reload_interval", "1", *flags]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        with (
            log.open("w") as output,
            subprocess.Popen(
                command,
                stdout=output,
                stderr=output,
                cwd=scratch,
                env=os.environ | {"TMPDIR": scratch},
            ) as child,
        ):
            try:

                def address():
                    assert child.poll() is None, log.read_text()
                    return re.search(r" at (http://\S+) ", log.read_text())

                yield Server(eventually(address)[1], log, child.pid)
            finally:
                child.terminate()
