"""Resolution of `local:` names to GGUF files, against a mock Hugging Face hub."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils._http import default_client_factory

from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.llm.local.download import resolve_weights, select_gguf_file
from promptreg_nb.llm.local.server import get_local_model_identity
from promptreg_nb.utils.progress import NullProgress
from tests.support import tiny_model as tiny
from tests.support.tiny_model import hub_cache  # noqa: F401

pytestmark = pytest.mark.usefixtures("hub_cache")
REVISION = "1234abcd" * 5


class MockHub(NullProgress):
    """A transport for the hub's real client, and a `Progress` that records its steps."""

    def __init__(self):
        self.repositories, self.downloads, self.steps = {}, [], []
        self.is_online = True

    def report_step(self, task, done, total):
        self.steps.append((task, done, total))

    def handle_request(self, request):
        if not self.is_online:
            raise httpx2.ConnectError("no route")
        owner, name, *rest = request.url.path.removeprefix("/api/models").strip("/").split("/")
        files = self.repositories.get(f"{owner}/{name}")
        if files is None:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        if files == "outage":
            return httpx2.Response(500)
        if files == "gated":
            return httpx2.Response(403, headers={"X-Error-Code": "GatedRepo"})
        if not rest:
            siblings = [{"rfilename": file} for file in files]
            return httpx2.Response(200, json={"id": f"{owner}/{name}", "sha": REVISION, "siblings": siblings})
        content = files[file := "/".join(rest[2:])]
        if request.method == "GET":
            self.downloads.append(file)
        headers = {"X-Repo-Commit": REVISION, "ETag": hashlib.sha256(content).hexdigest()}
        return httpx2.Response(200, content=content, headers=headers)


@pytest.fixture
def hub(monkeypatch):
    hub = MockHub()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(hub.handle_request)))
    yield hub
    huggingface_hub.set_client_factory(default_client_factory)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("m-f16.gguf m-q2_k.gguf m-q4_0.gguf m-q4_k_m.gguf m-q8_0.gguf", "m-q4_k_m.gguf"),
        ("m-BF16.gguf m-Q8_0.gguf m-IQ1_S.gguf", "m-Q8_0.gguf"),
        ("mmproj-Q4_K_M.gguf m.imatrix.gguf m-F16.gguf", "m-F16.gguf"),
        ("m-Q4_0_4_8.gguf m-Q4_0.gguf", "m-Q4_0.gguf"),
        ("m-q4_k_m-00001-of-00002.gguf m-q4_k_m-00002-of-00002.gguf m-q4_k_m.gguf", "m-q4_k_m.gguf"),
        ("README.md model.gguf", "model.gguf"),
        ("README.md model.safetensors", None),
    ],
)
def test_select_gguf_file_prefers_standard_quantisation(files, expected):
    assert select_gguf_file(files.split()) == expected


def test_download_reports_progress_and_is_cached_for_offline_use(hub, capfd):
    hub.repositories["acme/chat"] = {
        "c-Q8_0.gguf": b"8",
        "c-Q4_K_M.gguf": b"4" * 3_000_000,
        **tiny.build_repository_files(),
    }
    weights = resolve_weights("acme/chat", hub)
    assert (hub.downloads, weights.label) == (["c-Q4_K_M.gguf"], "c-Q4_K_M@1234abcd")
    assert hub.steps == [("Downloading acme/chat/c-Q4_K_M.gguf (MB)", 3, 3)]
    assert capfd.readouterr() == ("", "")
    hub.is_online = False
    assert resolve_weights("acme/chat", hub) == weights


def test_moved_cache_works_offline(hub, hub_cache, monkeypatch):  # noqa: F811
    hub.repositories["acme/chat"] = {"c.gguf": b"4"}
    resolve_weights("acme/chat", hub)
    hub.is_online = False
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(hub_cache.rename(hub_cache.with_name("moved")) / "assets"))
    assert resolve_weights("acme/chat", hub).path.read_bytes() == b"4"


def test_explicit_file_overrides_default_quantisation(hub):
    hub.repositories["acme/chat"] = {"c-Q8_0.gguf": b"8", "c-Q4_K_M.gguf": b"4"}
    assert resolve_weights("acme/chat", hub).path.read_bytes() == b"4"
    assert resolve_weights("acme/chat/c-Q8_0.gguf", hub).path.read_bytes() == b"8"


@pytest.mark.parametrize("name", ["acme/chat", "acme/chat/Q4_K_M/c-00002-of-00002.gguf"])
def test_split_model_parts_are_downloaded_and_restored_if_missing(hub, name):
    hub.repositories["acme/chat"] = {f"Q4_K_M/c-0000{n}-of-00002.gguf": b"%d" % n for n in (1, 2)}
    first = resolve_weights(name, hub).path
    second = first.with_name("c-00002-of-00002.gguf")
    second.unlink()
    assert resolve_weights(name, hub).path == first
    assert (first.read_bytes(), second.read_bytes()) == (b"1", b"2")


def test_parallel_runs_convert_once(hub):
    hub.repositories["acme/chat"] = tiny.build_repository_files()
    with ThreadPoolExecutor(4) as pool:
        (weights,) = set(pool.map(lambda _: resolve_weights("acme/chat", hub), range(4)))
    assert weights.path.read_bytes().startswith(b"GGUF")
    assert hub.steps.count(("Converting acme/chat (tensors)", 1, 20)) == 1


def test_unknown_architecture_is_rejected_before_weights_download(hub):
    hub.repositories["acme/chat"] = tiny.build_repository_files(tiny.LLAMA | {"architectures": ["NovelForCausalLM"]})
    with pytest.raises(InputError, match=r"local:acme/chat.*NovelForCausalLM.*as GGUF"):
        resolve_weights("acme/chat", hub)
    assert "model.safetensors" not in hub.downloads


def test_publishers_gguf_is_preferred_to_conversion(hub):
    hub.repositories["acme/chat"] = tiny.build_repository_files()
    hub.repositories["acme/chat-GGUF"] = {"c-Q8_0.gguf": b"8", "c-Q4_K_M.gguf": b"4"}
    assert resolve_weights("acme/chat", hub).path.read_bytes() == b"4"
    assert hub.downloads == ["c-Q4_K_M.gguf"]


def test_converted_model_stays_in_use_and_other_weights_have_another_label(hub):
    hub.repositories["acme/chat"] = tiny.build_repository_files()
    converted = resolve_weights("acme/chat", hub)
    hub.repositories["acme/chat-GGUF"] = {"chat-Q4_K_M.gguf": b"4"}
    assert resolve_weights("acme/chat", hub) == converted
    converted.path.unlink()
    assert resolve_weights("acme/chat", hub).label != converted.label


def test_outage_of_the_gguf_repository_does_not_select_conversion(hub):
    hub.repositories |= {"acme/chat": tiny.build_repository_files(), "acme/chat-GGUF": "outage"}
    with pytest.raises(EndpointError, match="could not be fetched"):
        resolve_weights("acme/chat", hub)
    assert not hub.downloads


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/nothing", "neither a file nor a repository"),
        ("models/mine.gguf", "neither a file nor a repository"),
        ("acme/secret", "gated.*HF_TOKEN"),
        ("acme/chat/c-q8.gguf", 'Did you mean "c-Q8_0.gguf"'),
        ("chat", "Write local:OWNER/REPO"),
        ("../chat/x.gguf", "neither a file nor a name"),
        ("", "Write local:OWNER/REPO"),
    ],
)
def test_invalid_model_name_error_gives_fix(hub, name, message):
    hub.repositories = {"acme/chat": {"c-Q8_0.gguf": b"8"}, "acme/secret": "gated"}
    with pytest.raises(InputError, match=message):
        resolve_weights(name, hub)


def test_offline_first_use_raises_endpoint_error(hub):
    hub.is_online = False
    with pytest.raises(EndpointError, match=r"no route.*HF_ENDPOINT"):
        resolve_weights("acme/chat", hub)


def test_identity_depends_on_file_content_not_path(tmp_path):
    file = tmp_path / "a.gguf"
    file.write_bytes(b"one")
    before = get_local_model_identity(f"local:{file}")
    file = file.rename(tmp_path / "b.gguf")
    assert get_local_model_identity(f"local:{file}") == before
    file.write_bytes(b"other")
    assert get_local_model_identity(f"local:{file}") != before


def test_identity_of_a_hub_model_needs_no_network(hub):
    hub.is_online = False
    assert get_local_model_identity("local:acme/chat") != get_local_model_identity("local:acme/chat/c.gguf")


def test_missing_part_of_local_model_is_named_in_error(tmp_path):
    (tmp_path / "m-00001-of-00002.gguf").write_bytes(b"1")
    with pytest.raises(InputError, match="m-00002-of-00002"):
        get_local_model_identity(f"local:{tmp_path / 'm-00001-of-00002.gguf'}")
