"""A `cadre up` of the trial's own, and the three ways to reach it: `cadre`, `kubectl` and the REST API."""

import os
import shutil
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from servers import fetch_json, free_port, serving


class Instance:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        self.url = url
        self.state = folder / "up"
        # The user's own settings, such as CADRE_GATEWAY, must not lead a command to another installation.
        self.environment = {"HOME": str(folder), "PATH": os.defpath, "KUBECONFIG": str(self.state / "kubeconfig")}
        self.token = self.kubectl("config", "view", "--raw", "--output=jsonpath={.users[0].user.token}")

    def cadre(self, *arguments: str) -> str:
        return self._run("cadre", arguments)

    def kubectl(self, *arguments: str) -> str:
        return self._run("kubectl", arguments)

    def apply(self, manifest: str) -> None:
        self._run("kubectl", ("apply", "--filename=-"), manifest)

    def get(self, path: str) -> Any:
        return fetch_json(urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self.token}"}))

    def _run(self, program: str, arguments: tuple[str, ...], given: str = "") -> str:
        command = [str(self.state / "bin" / program), *arguments]
        finished = subprocess.run(
            command, input=given, env=self.environment, capture_output=True, errors="replace", timeout=300, check=True
        )
        return finished.stdout


@contextmanager
def running(cadre: Path, folder: Path, model: str) -> Iterator[Instance]:
    # Agents start from this file, so a build during the trial must not replace it.
    copy = folder / "cadre"
    shutil.copy(cadre, copy)

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [str(copy), "up", "--dir", str(folder / "up"), "--port", str(port), "--model", model]
    try:
        # It gets the whole environment, since that is where the quickstart finds keys.
        with serving(command, dict(os.environ), f"{url}/readyz", folder / "up.log"):
            yield Instance(folder, url)
    finally:
        copy.unlink()
