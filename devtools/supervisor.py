"""Runs one server for as long as standard input stays open.

The pipe closes however its owner ends, `kill -9` included, so no server or temporary folder is left behind.
The first line of input is a JSON object that says what to run.
"""

import json
import select
import shutil
import signal
import subprocess
import sys

_PATIENCE_SECONDS = 120


def main() -> None:
    order = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    server = subprocess.Popen(order["command"], stdin=subprocess.DEVNULL, **order["process"])
    try:
        while server.poll() is None:
            if select.select([sys.stdin], [], [], 0.1)[0]:
                break
        else:
            # The server failed by itself. Its owner reads the log and then removes the folder.
            order["remove"] = None
    finally:
        server.send_signal(order["stop_signal"])
        try:
            server.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
        if order["remove"]:
            shutil.rmtree(order["remove"], ignore_errors=True)


if __name__ == "__main__":
    main()
