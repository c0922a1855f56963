"""Starts llama.cpp's server, Ollama and the LiteLLM proxy on loopback, as installed by .ci/install-servers."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil
import yaml

MODEL = "smollm2"
# On Ollama and LiteLLM: the same weights, with a context of `SMALL_CONTEXT_TOKENS`.
SMALL_CONTEXT_MODEL = "smollm2-small-context"
CONTEXT_TOKENS = 2048
SMALL_CONTEXT_TOKENS = 256
LITELLM_KEY = "sk-loopback-test-key"

_STARTUP_TIMEOUT_S = 300
_CHAT_TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
# Otherwise LiteLLM downloads each of these at startup or on first use.
_LITELLM_LOCAL_RESOURCES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@dataclass(frozen=True)
class ServerLauncher:
    """Each `run_*` method is a context manager that yields the origin of a server that is ready for requests."""

    bin_directory: Path
    # The servers' working directory and HOME. It also holds their logs.
    state_directory: Path
    model_path: Path

    @contextmanager
    def run_llama_cpp(self) -> Iterator[str]:
        port = _find_free_port()
        arguments = ["--host", "127.0.0.1", "--port", port, "--offline", "--no-ui", "--no-warmup"]
        arguments += ["--model", self.model_path, "--alias", MODEL, "--ctx-size", CONTEXT_TOKENS]
        # One thread, because several spin-wait for each other on a busy machine.
        arguments += ["--parallel", 1, "--threads", 1, "--flash-attn", "off"]
        with self._run_server("llama-server", arguments, {}, port, "/health") as origin:
            yield origin

    @contextmanager
    def run_ollama(self) -> Iterator[str]:
        port = _find_free_port()
        variables = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "OLLAMA_NUM_PARALLEL": "1"}
        with self._run_server("ollama", ["serve"], variables, port, "/api/version") as origin:
            self._create_ollama_model(MODEL, self.model_path, CONTEXT_TOKENS, variables)
            self._create_ollama_model(SMALL_CONTEXT_MODEL, MODEL, SMALL_CONTEXT_TOKENS, variables)
            yield origin

    @contextmanager
    def run_litellm(self, ollama_origin: str) -> Iterator[str]:
        routes = [
            {"model_name": model, "litellm_params": {"model": f"ollama_chat/{model}", "api_base": ollama_origin}}
            for model in (MODEL, SMALL_CONTEXT_MODEL)
        ]
        config_path = self.state_directory / "litellm.yaml"
        config_path.write_text(yaml.safe_dump({"model_list": routes}), encoding="utf-8")
        variables = {f"LITELLM_LOCAL_{resource}": "True" for resource in _LITELLM_LOCAL_RESOURCES} | {
            "LITELLM_MASTER_KEY": LITELLM_KEY,
            "LITELLM_TELEMETRY_DISABLED": "true",
            # In any other mode, LiteLLM loads the nearest .env file.
            "LITELLM_MODE": "PRODUCTION",
            # Its model metadata lookups ignore `api_base`, and default to port 11434.
            "OLLAMA_API_BASE": ollama_origin,
            "HF_HUB_OFFLINE": "1",
        }
        port = _find_free_port()
        arguments = ["--host", "127.0.0.1", "--port", port, "--config", config_path]
        with self._run_server("litellm", arguments, variables, port, "/health/liveliness") as origin:
            yield origin

    def _create_ollama_model(self, name: str, source: Path | str, context_tokens: int, variables: dict) -> None:
        modelfile_path = self.state_directory / f"{name}.Modelfile"
        modelfile_path.write_text(
            f'FROM {source}\nTEMPLATE """{_CHAT_TEMPLATE}"""\n'
            f"PARAMETER num_ctx {context_tokens}\nPARAMETER num_thread 1\n",
            encoding="utf-8",
        )
        process = subprocess.run(
            [self.bin_directory / "ollama", "create", name, "--file", modelfile_path],
            env=self._build_environment(variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=_STARTUP_TIMEOUT_S,
        )
        assert process.returncode == 0, process.stderr

    def _build_environment(self, variables: dict) -> dict[str, str]:
        """Return an environment with `variables`, and without the developer's keys, proxies and server settings."""
        return {"PATH": os.defpath, "HOME": str(self.state_directory), "OMP_NUM_THREADS": "1"} | variables

    @contextmanager
    def _run_server(self, name: str, arguments: list, variables: dict, port: int, health_path: str) -> Iterator[str]:
        log_path, origin = self.state_directory / f"{name}.log", f"http://127.0.0.1:{port}"
        with log_path.open("wb") as log_file:
            process = subprocess.Popen(
                [self.bin_directory / name, *map(str, arguments)],
                cwd=self.state_directory,
                env=self._build_environment(variables),
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
            )
        try:
            _wait_until_healthy(process, origin + health_path, log_path)
            yield origin
        finally:
            _kill_process_tree(process)


def _kill_process_tree(process: subprocess.Popen) -> None:
    """Kill `process` and its descendants, such as Ollama's model runner. No server needs a clean shutdown."""
    descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
    process.wait()


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_until_healthy(process: subprocess.Popen, health_url: str, log_path: Path) -> None:
    deadline = time.monotonic() + _STARTUP_TIMEOUT_S
    with httpx2.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if client.get(health_url).is_success:
                    return
            time.sleep(0.2)
    cause = f"timeout of {_STARTUP_TIMEOUT_S} s" if process.returncode is None else f"exit code {process.returncode}"
    log_tail = log_path.read_text(encoding="utf-8", errors="replace")[-4000:]
    raise RuntimeError(f"{health_url} did not become healthy ({cause}). The end of {log_path}:\n{log_tail}")
