import subprocess
import sys
from importlib import import_module

import pytest

from promptreg_nb.utils.deferred_imports import defer_imports


def test_only_matching_imports_are_deferred_until_first_use(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "deferral_root.py").write_text("import deferral_eager\nfrom deferral_lazy import VALUE\n")
    (tmp_path / "deferral_eager.py").write_text("")
    (tmp_path / "deferral_lazy.py").write_text("VALUE = 7\n")
    with defer_imports(importer="deferral_root", imported="deferral_lazy"):
        module = import_module("deferral_root")
    assert "deferral_eager" in sys.modules
    assert "deferral_lazy" not in sys.modules
    assert module.VALUE == 7


def test_import_mode_is_restored_after_an_error():
    with pytest.raises(ImportError), defer_imports(importer=".*", imported=".*"):
        raise ImportError
    assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)


def test_sdk_loads_without_its_models_and_stays_usable():
    code = """
import sys
from promptreg_nb.llm.transport.sdk import get_sdk_headers
assert "User-Agent" in get_sdk_headers()
assert "openai.types" not in sys.modules
import openai
from openai.types.chat import ChatCompletion
assert openai.types.chat.ChatCompletion is ChatCompletion
assert callable(openai.OpenAI(api_key="unused").chat.completions.create)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
