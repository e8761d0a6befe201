"""What a task's check may look at, once the agents have stopped."""

import subprocess
from dataclasses import dataclass

from company import Company, Issue

# A company of its own, so that the agents on trial never see it. Its agent is a program, and calls no model.
JUDGE = """
apiVersion: v1
kind: Namespace
metadata: {name: judge}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: judge, namespace: judge}
spec:
  adapter: {type: process, command: [sh, judge.sh], timeout: 20s}
  egress: none
"""


@dataclass(frozen=True)
class Evidence:
    company: Company
    issue: Issue
    # Every Issue that agents filed during the task.
    filed: list[Issue]
    assignee: str

    def file(self, name: str) -> str:
        """A file in the assignee's workspace. One that is missing is empty."""
        return self.company.read(self.assignee, name) or ""

    def file_fault(self, name: str, expected: str, agent: str | None = None) -> str | None:
        """Says how a file differs from what is expected. White space at its start and end does not count."""
        found = self.company.read(agent or self.assignee, name)
        if found is None:
            return f"{name} is missing"
        found_lines = found.strip().splitlines()
        expected_lines = expected.strip().splitlines()
        for found_line, expected_line in zip(found_lines, expected_lines, strict=False):
            if found_line != expected_line:
                return f"{name} has {found_line[:60]!r} for {expected_line!r}"
        if len(found_lines) != len(expected_lines):
            return f"{name} has {len(found_lines)} lines for {len(expected_lines)}"
        return None

    def on_branch(self, name: str) -> str | None:
        """A file on the Issue's branch, in the folder of its Repository."""
        shown = self.company.git(self.issue.name, "show", f"cadre/{self.issue.name}:{name}")
        return shown.stdout if shown.returncode == 0 else None

    def comments(self) -> list[str]:
        """What agents said on the Issue."""
        thread = self.company.instance.get(f"/api/issues/default.{self.issue.name}/comments")
        return [comment["body"] for comment in thread if comment.get("authorAgentId")]

    def parts_of(self, agent: str) -> list[Issue]:
        return [part for part in self.filed if part.parent == self.issue.name and part.assignee == agent]

    def run_confined(self, script: str, files: dict[str, str]) -> str:
        """Returns what a shell script prints.

        The files may be a model's code. So they run as an agent's tools do, under Landlock, and with no network.
        """
        instance = self.company.instance
        instance.apply(JUDGE)
        instance.kubectl("wait", "agent/judge", "--namespace=judge", "--for=condition=Ready", "--timeout=60s")
        self.company.push("judge", {**files, "judge.sh": f"{script}\nexit 0\n"}, namespace="judge")
        try:
            return instance.cadre("chat", "--namespace=judge", "judge", "Run.")
        except subprocess.CalledProcessError:
            # As when the code never ends.
            return ""
