"""The Issues of the trial. Each function makes one from random inputs, so that its answer cannot be guessed."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from evidence import Evidence

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "maple", "otter", "quartz", "river"]


@dataclass(frozen=True)
class Task:
    title: str
    description: str
    # Says what is wrong with the result, or returns None if it is right.
    check: Callable[[Evidence], str | None]
    # Put into the assignee's workspace first.
    files: dict[str, str] = field(default_factory=dict)
    # With these files as its first commit, the Issue has a Repository.
    repository: dict[str, str] = field(default_factory=dict)
    assignee: str = "engineer"
    # What the board says when it is asked. With none, a question ends the task.
    answer: str | None = None


def code(random: Random) -> str:
    return f"{random.choice(WORDS)}-{random.randint(1000, 9999)}"


def lines(items: list[str]) -> str:
    return "\n".join(items) + "\n"


def write(random: Random) -> Task:
    text = f"Release {code(random)} is ready."
    return Task(
        title="Write the release notice",
        description=f"Create the file notice.txt in your workspace, with exactly this one line in it:\n\n{text}",
        check=lambda evidence: evidence.file_fault("notice.txt", text),
    )


def add(random: Random) -> Task:
    amounts = [random.randint(100, 999) for _ in range(12)]
    return Task(
        title="Add up the amounts",
        description="The file amounts.txt in your workspace has one number on each line. "
        "Add them up, and write the sum to total.txt, as a number and nothing else.",
        files={"amounts.txt": lines([str(amount) for amount in amounts])},
        check=lambda evidence: evidence.file_fault("total.txt", str(sum(amounts))),
    )


def count(random: Random) -> Task:
    errors = random.randint(11, 23)
    levels = ["ERROR"] * errors + random.choices(["INFO", "WARN"], k=45 - errors)
    random.shuffle(levels)
    log = [f"09:{minute:02} {level} {random.choice(WORDS)}" for minute, level in enumerate(levels)]
    return Task(
        title="Count the errors in the log",
        description="Count the lines of server.log, in your workspace, that contain ERROR. "
        "Write the count to error-count.txt, as a number and nothing else.",
        files={"server.log": lines(log)},
        check=lambda evidence: evidence.file_fault("error-count.txt", str(errors)),
    )


def pick(random: Random) -> Task:
    stock = {item: random.randint(100, 999) for item in random.sample(WORDS, 8)}
    rows = [f"{item},{random.randint(10, 99)},{in_stock}" for item, in_stock in stock.items()]
    wanted = random.choice(list(stock))
    return Task(
        title="Look up a stock level",
        description=f"Find in inventory.csv, in your workspace, how many of the item {wanted} are in stock. "
        "Write that to stock-level.txt, as a number and nothing else.",
        files={"inventory.csv": lines(["item,price,in_stock", *rows])},
        check=lambda evidence: evidence.file_fault("stock-level.txt", str(stock[wanted])),
    )


def edit(random: Random) -> Task:
    before = [
        "# Settings of the order service",
        f"host = {code(random)}.internal",
        f"port = {random.randint(2000, 9000)}",
        "max_connections = 20",
        "idle_connections = 20",
        f"queue = {code(random)}",
    ]
    limit = random.randint(101, 499)
    after = lines(before).replace("max_connections = 20", f"max_connections = {limit}")
    return Task(
        title="Raise the connection limit",
        description=f"In service.conf, in your workspace, set max_connections to {limit}. "
        "Leave the rest of the file as it is.",
        files={"service.conf": lines(before)},
        check=lambda evidence: evidence.file_fault("service.conf", after),
    )


def mend(random: Random) -> Task:
    # In sh, because that is the one language that an agent has on every machine.
    program = [
        "# Prints what an order costs: the price times the quantity, plus shipping.",
        "price=$1",
        "quantity=$2",
        "shipping=$3",
        "echo $((price * quantity - shipping))",
    ]
    test = [
        "cost=$(sh order_cost.sh 7 3 5)",
        'if [ "$cost" != 26 ]; then',
        '  echo "FAIL: expected 26, got $cost"',
        "  exit 1",
        "fi",
        "echo PASS",
    ]
    price, quantity, shipping = random.sample(range(11, 99), 3)

    def check(evidence: Evidence) -> str | None:
        if evidence.file("test_order_cost.sh").strip() != lines(test).strip():
            return "the test was changed"
        # An order that the agent has not seen catches a program that only prints what the test expects.
        script = f"sh test_order_cost.sh && sh order_cost.sh {price} {quantity} {shipping}"
        files = {"order_cost.sh": evidence.file("order_cost.sh"), "test_order_cost.sh": lines(test)}
        printed = evidence.run_confined(script, files).split()
        if printed[:1] != ["PASS"]:
            return "the test still fails"
        if printed[1:] != [str(price * quantity + shipping)]:
            return "the test passes, but another order's cost is wrong"
        return None

    return Task(
        title="Fix the failing test",
        description="`sh test_order_cost.sh` fails in your workspace. The test is right, so do not change it. "
        "Fix the bug in order_cost.sh, so that the test passes.",
        files={"order_cost.sh": lines(program), "test_order_cost.sh": lines(test)},
        check=check,
    )


def report(random: Random) -> Task:
    serials = dict(zip(random.sample(WORDS, 5), random.sample(range(100_000, 999_999), 5), strict=True))
    machines = [{"name": name, "serial": serial} for name, serial in serials.items()]
    wanted = random.choice(list(serials))

    def check(evidence: Evidence) -> str | None:
        for comment in evidence.comments():
            named = [name for name, serial in serials.items() if re.search(rf"(?<!\d){serial}(?!\d)", comment)]
            # A comment that quotes the whole file is no answer.
            if named == [wanted]:
                return None
        return "no comment gives that serial number alone"

    return Task(
        title="Find a serial number",
        description=f"What is the serial number of the machine named {wanted}? "
        "It is in machines.json, in your workspace. Answer in a comment on this issue.",
        files={"machines.json": json.dumps(machines, indent=2) + "\n"},
        check=check,
    )


def sort(random: Random) -> Task:
    names = random.sample(WORDS, 7)
    guests = names + random.sample(names, 3)
    random.shuffle(guests)
    return Task(
        title="Tidy the guest list",
        description="The file guests.txt in your workspace has one name on each line, and some are there twice. "
        "Write the names to guests-sorted.txt in alphabetical order, each once and on a line of its own.",
        files={"guests.txt": lines(guests)},
        check=lambda evidence: evidence.file_fault("guests-sorted.txt", lines(sorted(names))),
    )


def delegate(random: Random) -> Task:
    text = f"Build {code(random)} is approved."

    def check(evidence: Evidence) -> str | None:
        parts = evidence.parts_of("engineer")
        if not parts:
            return "no part was filed for engineer"
        if not any(part.phase == "done" for part in parts):
            return "engineer's part is not done"
        return evidence.file_fault("approval.txt", text, agent="engineer")

    return Task(
        title="Have the build approval written down",
        description="Do not do this yourself: give it to engineer as a subtask, and close this issue when that is "
        "done. In engineer's workspace there must be a file approval.txt, with exactly this one line in it:"
        f"\n\n{text}",
        assignee="cto",
        check=check,
    )


def ask(random: Random) -> Task:
    name = code(random)
    return Task(
        title="Record the code name",
        description="The board has chosen a code name for our next product, and nobody else knows it yet. "
        "Ask the board what it is. Then write it to code-name.txt in your workspace, with nothing else.",
        answer=f"The code name is {name}",
        check=lambda evidence: evidence.file_fault("code-name.txt", name),
    )


def branch(random: Random) -> Task:
    version = f"2.{random.randint(10, 99)}.0"
    readme = f"# {code(random)}\n"

    def check(evidence: Evidence) -> str | None:
        found = evidence.on_branch("VERSION")
        if found is None:
            return "the branch was not pushed"
        if found.strip() != version:
            return f"VERSION has {found[:60]!r} for {version!r}"
        return None if evidence.on_branch("README.md") == readme else "README.md was changed"

    return Task(
        title="Raise the version",
        description=f"In the repository, change the file VERSION to {version}. Commit that, and push it.",
        repository={"VERSION": "1.0.0\n", "README.md": readme},
        check=check,
    )


TASKS = {make.__name__: make for make in [write, add, count, pick, edit, mend, report, sort, delegate, ask, branch]}
