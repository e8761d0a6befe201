"""Files one task's Issue, follows it to its end, and judges the result."""

import time

from company import Company, Issue
from evidence import Evidence
from report import Result, Usage
from tasks import Task

POLL_SECONDS = 1
# How long nobody may work before the task is given up. A manager that is woken must have time to start, and a run that
# failed may wait 30 seconds for its next try.
IDLE_SECONDS = 45
# How long a cancelled task's last call may take to end, which a slow model would otherwise charge to the next task.
SETTLE_SECONDS = 10 * 60


class Attempt:
    def __init__(self, company: Company, name: str, task: Task) -> None:
        self.company = company
        self.name = name
        self.task = task
        # Tasks run one at a time, so all that is new from here on belongs to this one.
        self.earlier_issues = {issue.name for issue in company.issues()}
        self.earlier_calls = len(company.calls())

    def run(self, timeout: float) -> Result:
        self._file()
        started = time.monotonic()
        ending = self._follow(started + timeout)
        seconds = time.monotonic() - started

        # Taken before the clean-up cancels what is open.
        issue, filed = self._issues()
        self._clean_up()
        calls = self.company.calls()
        own_calls = calls[: len(calls) - self.earlier_calls]
        return Result(
            task=self.name,
            done=issue.phase == "done",
            fault=self._judge(issue, filed),
            ending=ending,
            usage=Usage.of(own_calls),
            seconds=round(seconds),
        )

    def _file(self) -> None:
        task = self.task
        if task.files:
            self.company.push(task.assignee, task.files)
        options = ["--name", self.name, "--assignee", task.assignee, "--description", task.description]
        if task.repository:
            self.company.add_repository(self.name, task.repository)
            options += ["--repository", self.name]
        self.company.instance.cadre("issue", "create", task.title, *options)
        # The gateway learns of it a moment after the API server.
        self.company.instance.kubectl("wait", f"issue/{self.name}", "--for=jsonpath={.status.runtime.phase}")

    def _issues(self) -> tuple[Issue, list[Issue]]:
        """The task's Issue, and those that agents filed for it."""
        new = {issue.name: issue for issue in self.company.issues() if issue.name not in self.earlier_issues}
        return new.pop(self.name), list(new.values())

    def _follow(self, deadline: float) -> str:
        """Plays the board until the work ends, and returns how it ended."""
        answer = self.task.answer
        last_work = time.monotonic()
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            issue, filed = self._issues()
            if self.company.running():
                last_work = time.monotonic()
                continue
            if issue.closed:
                return issue.phase

            asking = [each for each in [issue, *filed] if each.halt == "Question"]
            if asking and answer:
                self.company.instance.cadre("issue", "comment", asking[0].name, answer)
                answer = None
                last_work = time.monotonic()
            elif (issue.halt and not filed) or time.monotonic() - last_work > IDLE_SECONDS:
                return self._why_stuck(issue, filed)
        return "timed out"

    def _why_stuck(self, issue: Issue, filed: list[Issue]) -> str:
        if self.company.out_of_money():
            return "BudgetExhausted"
        reason = issue.halt or issue.phase
        for part in filed:
            if not part.closed:
                reason += f", part {part.halt or part.phase}"
        # A refused key or a dead server must not pass for a weak model.
        runs = self.company.runs()
        if runs and runs[0].get("errorCode"):
            reason += f", after {runs[0]['errorCode']}"
        return reason

    def _clean_up(self) -> None:
        """Ends all work, so that none of it is counted for the next task."""
        # An agent may have scheduled something for itself.
        self.company.instance.kubectl("delete", "routines", "--all")
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            issue, filed = self._issues()
            # The parent goes first, since closing its parts would wake its assignee.
            still_open = [each for each in [issue, *filed] if not each.closed]
            for each in still_open:
                self.company.cancel(each)
            running = self.company.running()
            for run in running:
                self.company.instance.cadre("runs", "--cancel", run)
            calling = any(call["state"] == "open" for call in self.company.calls())
            if not (still_open or running or calling):
                return
            time.sleep(POLL_SECONDS)

    def _judge(self, issue: Issue, filed: list[Issue]) -> str | None:
        if self.company.out_of_money():
            return "not checked, since a paused agent's files cannot be pulled"
        return self.task.check(Evidence(self.company, issue, filed, self.task.assignee))
