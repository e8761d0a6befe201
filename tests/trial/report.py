"""The trial's results, as a table and as JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any

ROW = "{:<9} {:<5} {:<4} {:<6} {:>5} {:>8} {:>7} {:>8} {:>7}  {}"
HEADING = ROW.format("TASK", "RIGHT", "DONE", "RESULT", "CALLS", "INPUT", "OUTPUT", "USD", "SECONDS", "ENDED")


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    nanodollars: int = 0
    # Calls whose provider reported no usage. The ledger has their worst case, which is far more than they took.
    estimated_calls: int = 0

    @staticmethod
    def of(calls: list[dict[str, Any]]) -> "Usage":
        return Usage(
            calls=len(calls),
            input_tokens=sum(call["inputTokens"] or 0 for call in calls),
            output_tokens=sum(call["outputTokens"] or 0 for call in calls),
            nanodollars=sum(call["nanodollars"] or 0 for call in calls),
            estimated_calls=sum(call["state"] in ("estimated", "open") for call in calls),
        )

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in asdict(self).items()})

    def cells(self) -> list[object]:
        return [self.calls, self.input_tokens, self.output_tokens, f"{self.nanodollars / 1e9:.4f}"]


@dataclass(frozen=True)
class Result:
    task: str
    done: bool
    # What is wrong with the result, if anything.
    fault: str | None
    # The Issue's last phase, or why it was given up.
    ending: str
    usage: Usage
    seconds: int

    @property
    def right(self) -> bool:
        return self.done and self.fault is None


def row(result: Result) -> str:
    verdicts = ["yes" if result.right else "no", "yes" if result.done else "no", "wrong" if result.fault else "right"]
    remark = f"{result.ending}: {result.fault}" if result.fault else result.ending
    return ROW.format(result.task, *verdicts, *result.usage.cells(), result.seconds, remark)


def summary(results: list[Result], planned: int) -> str:
    right = sum(result.right for result in results)
    done = sum(result.done for result in results)
    faultless = sum(result.fault is None for result in results)
    usage = sum((result.usage for result in results), Usage())
    seconds = sum(result.seconds for result in results)

    lines = [ROW.format("TOTAL", right, done, faultless, *usage.cells(), seconds, "").rstrip(), ""]
    if usage.estimated_calls:
        lines.append(f"Calls that reported no usage, and are counted at their worst case: {usage.estimated_calls}.")
    if len(results) < planned:
        lines.append(f"Tasks that were not run to their end: {planned - len(results)}.")
    lines.append(f"{right} of {planned} done rightly.")
    return "\n".join(lines)


def as_json(model: str, seed: int, results: list[Result], planned: int) -> str:
    whole = {
        "model": model,
        "seed": seed,
        "right": sum(result.right for result in results),
        "of": planned,
        "tasks": [{**asdict(result), "right": result.right} for result in results],
    }
    return json.dumps(whole, indent=2) + "\n"
