"""Server processes, on free ports of the loopback address."""

import hashlib
import os
import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

TIMEOUT_SECONDS = 60


def store_flags(directory: Path) -> list[str]:
    """Where every server keeps its queues. A restart gets the same directory."""
    if url := os.environ.get("LANEQ_TEST_POSTGRES"):
        schema = hashlib.sha256(bytes(directory)).hexdigest()[:32]
        return ["--postgres", url, "--postgres-schema", schema]
    return ["--data", str(directory / "data")]


class Server:
    """`laneq serve`."""

    url: str
    process: subprocess.Popen[str]

    def __init__(self, binaries: Path, directory: Path, flags: Sequence[str] = ()) -> None:
        self.binaries = binaries
        self.flags = [*store_flags(directory), *flags]
        self.log = directory / "server.log"
        self.port = 0
        self.start()

    def command(self) -> list[str]:
        return [str(self.binaries / "laneq"), "serve", "--listen", f"127.0.0.1:{self.port}"]

    def start(self) -> None:
        """Returns when it is ready. After a stop, it takes the same port again."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command() + self.flags,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={name: text for name, text in os.environ.items() if "LANEQ_" not in name},
            )
        found = re.search(r"https?://127\.0\.0\.1:\d+", self.read_line())
        if not found:
            self.kill()
            raise RuntimeError(f"the server did not start:\n{self.log.read_text()}")
        self.url = found[0]
        self.port = urlsplit(self.url).port or 0

    def read_line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline()

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def stop(self) -> None:
        """Fails unless it shuts down cleanly, having logged no error."""
        self.ask_to_stop()
        try:
            self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.kill()
        log = self.log.read_text()
        assert self.process.returncode == 0, f"status {self.process.returncode}:\n{log}"
        assert not re.search("ERROR|panicked", log), log

    def ask_to_stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)


class ManualClockServer(Server):
    """The `manual_clock` example. Its time stands still, and a long poll never ends by itself."""

    def command(self) -> list[str]:
        return [str(self.binaries / "examples" / "manual_clock")]

    def advance(self, seconds: float) -> float:
        """Returns the new Unix time, once all that was due has happened."""
        print(seconds, file=self.process.stdin, flush=True)
        return float(self.read_line())

    def ask_to_stop(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()
            self.process.stdin = None
