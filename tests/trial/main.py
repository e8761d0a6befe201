"""Gives a new `cadre up` small Issues, one at a time, and prints which the model did rightly."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

import report
from attempt import Attempt
from company import Company
from instance import running
from servers import treat_signals_as_ctrl_c
from tasks import TASKS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/trial", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("model", nargs="?", metavar="PROVIDER/MODEL", help="such as anthropic/claude-sonnet-4-6")
    add("-f", dest="manifests", type=Path, action="append", default=[], metavar="FILE", help="apply a Provider first")
    add("--cadre", type=Path, metavar="PATH", help="use this binary, and build none")
    add("--only", nargs="+", choices=TASKS, default=list(TASKS), metavar="NAME", help=f"of {', '.join(TASKS)}")
    add("--limit-cents", type=int, default=200, metavar="N", help="the Budget of the whole trial (default: 200)")
    add("--max-output-tokens", type=int, metavar="N", help="the agents' maxOutputTokens (default: Cadre's)")
    add("--timeout", type=float, default=15, metavar="MINUTES", help="for each Issue (default: 15)")
    add("--seed", type=int, default=1, metavar="N", help="chooses the tasks' inputs (default: 1)")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add("--keep", action="store_true", help="keep the folder, with its transcripts and logs")
    add("--install-only", action="store_true", help="download what `cadre up` needs, and start nothing")
    options = parser.parse_args()

    if not options.cadre:
        parser.error("start this with scripts/trial, which builds the binary")
    if not options.install_only and "/" not in (options.model or ""):
        parser.error("name the model first, as PROVIDER/MODEL")
    for path in [options.cadre, *options.manifests]:
        if not path.exists():
            parser.error(f"{path} does not exist")
    # Found out now, and not after the money is spent.
    if options.json and not options.json.parent.is_dir():
        parser.error(f"{options.json.parent} is not a folder")
    return options


def run_tasks(company: Company, options: argparse.Namespace) -> None:
    names = [name for name in TASKS if name in options.only]
    results: list[report.Result] = []
    print(report.HEADING, flush=True)
    try:
        for name in names:
            if company.out_of_money():
                print("The Budget is spent. --limit-cents raises it.", file=sys.stderr)
                break
            # Seeded by name, so that a task has the same inputs when it runs alone.
            task = TASKS[name](Random(f"{options.seed} {name}"))
            result = Attempt(company, name, task).run(options.timeout * 60)
            results.append(result)
            print(report.row(result), flush=True)
    finally:
        # An interrupted trial has been paid for too.
        print(report.summary(results, len(names)), flush=True)
        if options.json:
            options.json.write_text(report.as_json(options.model, options.seed, results, len(names)))


def run_in(folder: Path, options: argparse.Namespace) -> None:
    if options.install_only:
        command = [options.cadre.resolve(), "up", "--install-only", "--empty", "--dir", folder / "up"]
        subprocess.run(command, check=True)
        return
    print(f"Starting Cadre in {folder}.", file=sys.stderr)
    with running(options.cadre, folder, options.model) as instance:
        company = Company(instance)
        company.set_up(options.manifests, options.limit_cents, options.max_output_tokens)
        run_tasks(company, options)


def main() -> None:
    options = parse_options()
    treat_signals_as_ctrl_c()
    folder = Path(tempfile.mkdtemp(prefix="cadre-trial-"))
    try:
        run_in(folder, options)
    except KeyboardInterrupt:
        sys.exit(130)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error}\n{error.stderr or ''}")
    finally:
        if options.keep:
            print(f"Transcripts are in {folder}/up/volumes/default/*/sessions.", file=sys.stderr)
            print(f"Logs are in {folder}/up/logs. The folder also holds the keys that Cadre found.", file=sys.stderr)
        else:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
