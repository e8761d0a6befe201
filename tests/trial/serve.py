"""Serves SmolLM3-3B with Ollama while `scripts/trial` runs on it: `serve.py OLLAMA WEIGHTS [OPTIONS]`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from servers import free_port, serving, stop, treat_signals_as_ctrl_c

HERE = Path(__file__).resolve().parent
MODEL = "smollm3-3b"
CONTEXT_WINDOW = 8192
# The model writes 5 tokens a second, and now and then does not stop.
OUTPUT_TOKENS = 300


def modelfile(weights: Path) -> str:
    lines = [f'FROM "{weights}"', (HERE / "model/Modelfile").read_text()]
    # Threads wait for each other at every step, so on a busy machine fewer are faster.
    threads = os.environ.get("TRIAL_THREADS")
    if threads:
        lines.append(f"PARAMETER num_thread {threads}")
    return "\n".join(lines) + "\n"


@contextmanager
def model_server(ollama: Path, weights: Path, home: Path) -> Iterator[str]:
    """Yields the server's URL. Its log is `ollama.log`, beside the weights."""
    url = f"http://127.0.0.1:{free_port()}"
    environment = {
        "HOME": str(home),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(weights.parent / "ollama-models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_WINDOW),
        # Unloading the model would drop the prompt that it has read, and reading is most of the time.
        "OLLAMA_KEEP_ALIVE": "24h",
        # On a CPU, plain attention is three times as fast over a long prompt.
        "OLLAMA_FLASH_ATTENTION": "0",
    }
    with serving([str(ollama), "serve"], environment, url, weights.parent / "ollama.log"):
        # Made anew each time, so that a change to the template counts.
        recipe = home / "Modelfile"
        recipe.write_text(modelfile(weights))
        command = [str(ollama), "create", MODEL, "--file", str(recipe)]
        created = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if created.returncode != 0:
            sys.exit(f"Ollama refused the model:\n{created.stderr}")
        yield url


def provider(url: str) -> str:
    model = {"id": MODEL, "contextWindow": CONTEXT_WINDOW, "images": False, "price": {"input": 0, "output": 0}}
    spec = {"baseUrl": f"{url}/v1", "models": [model]}
    metadata = {"name": "local"}
    return json.dumps({"apiVersion": "cadre.dev/v1alpha1", "kind": "Provider", "metadata": metadata, "spec": spec})


def run_trial(manifest: Path, options: list[str]) -> int:
    command = [str(HERE.parents[1] / "scripts/trial"), f"local/{MODEL}", "-f", str(manifest)]
    command += ["--max-output-tokens", str(OUTPUT_TOKENS), *options]
    # In a session of its own it hears of Ctrl-C once, from `stop`. A second signal would cut its clean-up short.
    trial = subprocess.Popen(command, start_new_session=True)
    try:
        return trial.wait()
    finally:
        stop(trial)


def main() -> int:
    ollama, weights = Path(sys.argv[1]), Path(sys.argv[2])
    if not (ollama.exists() and weights.exists()):
        sys.exit("Run `scripts/trial-model prepare` first.")
    treat_signals_as_ctrl_c()
    with tempfile.TemporaryDirectory() as home, model_server(ollama, weights, Path(home)) as url:
        manifest = Path(home, "provider.json")
        manifest.write_text(provider(url))
        return run_trial(manifest, sys.argv[3:])


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
