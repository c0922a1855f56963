"""Renders the GitHub workflow that gates pull requests on a suite."""

import json
import re
import textwrap
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from promptreg_nb.errors import InputError
from promptreg_nb.suite.git import run_git
from promptreg_nb.suite.schema import SuiteFile
from promptreg_nb.utils.hashing import compute_version

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def render_workflow(root: Path, suite_path: Path, config: SuiteFile, source: str) -> tuple[Path, str]:
    """Return the path and the text of the workflow for `suite_path`. Each suite under `root` has a separate one."""
    relative_path = suite_path.relative_to(root)
    directory = "" if suite_path.parent == root else relative_path.parent.as_posix()
    slug = "-".join(["promptreg", *re.findall(r"[A-Za-z0-9_]+", directory)])
    if not re.fullmatch(r"[A-Za-z0-9_/]*", directory):
        slug += f"-{compute_version(directory)}"
    secret_names = _list_secret_names(config)
    values = {
        # A workflow's name can't contain an expression, so it can't use the escape of `_quote_literal`.
        "title": _quote_literal(f"promptreg {directory}".strip().replace("${{", "$ {{")),
        "slug": slug,
        "suite": _quote_literal(relative_path.as_posix()),
        "source": _quote_literal(source),
        "secret_names": _quote_literal(" ".join(secret_names)),
        "secrets": _indent_continuation("\n".join(f"{name}: ${{{{ secrets.{name} }}}}" for name in secret_names)),
        "rename_script": _read_script("follow_rename.py"),
        "publish_script": _read_script("publish_result.py"),
    }
    template = (TEMPLATE_DIRECTORY / "workflow.yml").read_text(encoding="utf-8")
    return root / ".github/workflows" / f"{slug}.yml", re.sub(r"@@(\w+)@@", lambda match: values[match[1]], template)


def _read_script(name: str) -> str:
    return _indent_continuation((TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8"))


def _quote_literal(text: str) -> str:
    """Return `text` as a YAML string in which GitHub evaluates no expression."""
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)


def _indent_continuation(text: str) -> str:
    """Indent every line of `text` but the first, to the depth of a step's `env` entries and script."""
    return textwrap.indent(text, " " * 10).strip()


def get_install_source(root: Path) -> str:
    """Return the pip source that installs this version of promptreg on another machine, or "" if it is unknown."""
    try:
        origin = json.loads(metadata.distribution("promptreg-nb").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return ""
    url = origin.get("url", "")
    if "vcs_info" in origin:
        return _format_git_source(url, origin["vcs_info"]["commit_id"])
    if not url.startswith("file:"):
        return _strip_credentials(url)
    path = Path(url2pathname(urlsplit(url).path)).resolve()
    if path.is_dir() and (path / ".git").exists() and path != root:
        remote, commit = run_git(path, "remote", "get-url", "origin"), run_git(path, "rev-parse", "HEAD")
        return _format_git_source((remote or b"").decode().strip(), (commit or b"").decode().strip())
    return f"./{path.relative_to(root).as_posix()}" if path.is_relative_to(root) else ""


def _format_git_source(url: str, commit: str) -> str:
    # A CI machine has no SSH key.
    public_url = _strip_credentials(re.sub(r"^(?:ssh://)?git@([^:/]+)[:/]", r"https://\1/", url))
    return f"git+{public_url}@{commit}" if public_url and commit else ""


def _strip_credentials(url: str) -> str:
    """Return `url` without its userinfo and query, since the workflow is committed; "" unless it is HTTPS."""
    parts = urlsplit(url)
    return f"https://{parts.netloc.rpartition('@')[2]}{parts.path}" if parts.scheme == "https" else ""


def _list_secret_names(config: SuiteFile) -> list[str]:
    """Return the environment variables that the models in `config` read."""
    names = ["OPENAI_API_KEY"]
    for settings in filter(None, (config.generator, config.judge, config.old, config.new)):
        names += [settings.api_key_env] if settings.api_key_env else []
        names += ["ANTHROPIC_API_KEY"] if settings.api == "anthropic" else []
        if settings.base_url and settings.base_url.startswith("env:"):
            names.append(settings.base_url.removeprefix("env:").strip())
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(
                "A variable in api_key_env or base_url is not a valid name for a GitHub secret. "
                "Use only letters, digits and underscores."
            )
    return list(dict.fromkeys(names))
