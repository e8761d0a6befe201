"""The quickstart's company, and what the board does with it."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from instance import Instance


@dataclass(frozen=True)
class Issue:
    name: str
    phase: str
    halt: str | None
    assignee: str | None
    parent: str | None

    @property
    def closed(self) -> bool:
        return self.phase in ("done", "cancelled")


def name_in(identifier: str | None) -> str | None:
    return identifier and identifier.removeprefix("default.")


class Company:
    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    def set_up(self, manifests: list[Path], limit_cents: int, max_output_tokens: int | None) -> None:
        """Agents keep their tools and prompts, because those are what the trial measures."""
        for manifest in manifests:
            self.instance.kubectl("apply", "--filename", str(manifest))
        # Otherwise a delegated Issue would wait for the board.
        self._patch("company/default", {"requireStrategyApproval": False})
        if max_output_tokens:
            self._patch("company/default", {"agentDefaults": {"maxOutputTokens": max_output_tokens}})
        budget = {
            "apiVersion": "cadre.dev/v1alpha1",
            "kind": "Budget",
            "metadata": {"name": "trial"},
            "spec": {"limitCents": limit_cents, "period": "lifetime"},
        }
        self.instance.apply(json.dumps(budget))
        # Until the Budget is in force, a model with no price would seem usable.
        self.instance.kubectl("wait", "budget/trial", "--for=condition=Ready", "--timeout=60s")
        self._await_model()
        # A workspace gets its first files in its first run, unless others were pushed before. This run calls no model,
        # and gives each task the same prompt whichever comes first.
        for agent in ("cto", "engineer"):
            self.instance.cadre("chat", agent, "/compact")

    def _await_model(self) -> None:
        deadline = time.monotonic() + 20
        while True:
            time.sleep(1)
            ready = self.condition("agent/engineer", "ModelReady")
            if ready.get("status") == "True":
                return
            if time.monotonic() > deadline:
                sys.exit(f"The model cannot be used. {ready.get('reason')}: {ready.get('message')}")

    def _patch(self, resource: str, spec: dict[str, Any]) -> None:
        self.instance.kubectl("patch", resource, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def condition(self, resource: str, kind: str) -> dict[str, str]:
        status = json.loads(self.instance.kubectl("get", resource, "--output=json")).get("status", {})
        conditions: list[dict[str, str]] = status.get("conditions", [])
        return next((condition for condition in conditions if condition["type"] == kind), {})

    def out_of_money(self) -> bool:
        return self.condition("budget/trial", "Exhausted").get("status") == "True"

    def push(self, agent: str, files: dict[str, str], namespace: str = "default") -> None:
        with tempfile.TemporaryDirectory(dir=self.instance.folder) as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            self.instance.cadre("workspace", "push", "--namespace", namespace, agent, folder)

    def read(self, agent: str, name: str) -> str | None:
        """A file in an agent's workspace. A pull leaves links out, so it is never one of the host's."""
        with tempfile.TemporaryDirectory(dir=self.instance.folder) as folder:
            self.instance.cadre("workspace", "pull", agent, folder)
            path = Path(folder, name)
            return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None

    def add_repository(self, name: str, files: dict[str, str]) -> None:
        """Commits the files in a new folder, which `cadre up` then serves."""
        folder = self.instance.folder / name
        folder.mkdir()
        for path, text in files.items():
            (folder / path).write_text(text, encoding="utf-8")
        identity = ["-c", "user.name=Board", "-c", "user.email=board@example.com"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "--message=Begin"]):
            self.git(name, *arguments).check_returncode()
        self.instance.cadre("repo", "add", str(folder))

    def git(self, repository: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["git", "-C", str(self.instance.folder / repository), *arguments]
        environment = self.instance.environment
        return subprocess.run(command, env=environment, capture_output=True, errors="replace", check=False)

    def issues(self) -> list[Issue]:
        return [
            Issue(
                name=row["identifier"],
                phase=row["status"],
                halt=row["halt"],
                assignee=name_in(row["assigneeAgentId"]),
                parent=name_in(row["parentId"]),
            )
            for row in self.instance.get("/api/companies/default/issues")
        ]

    def cancel(self, issue: Issue) -> None:
        self._patch(f"issue/{issue.name}", {"cancelled": True})

    def runs(self) -> list[dict[str, Any]]:
        """The newest first."""
        return list(self.instance.get("/api/companies/default/heartbeat-runs"))

    def running(self) -> list[str]:
        """The ids of the runs in progress."""
        return [run["id"] for run in self.runs() if run["status"] == "running"]

    def calls(self) -> list[dict[str, Any]]:
        """The ledger of model calls, the newest first. Without `from` it would begin anew each month."""
        return list(self.instance.get("/companies/default/v1/calls?from=2020-01-01&limit=10000")["data"])
