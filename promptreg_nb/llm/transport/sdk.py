"""The headers that OpenAI's SDK sends: the organization, the project and custom headers from OPENAI_* variables."""

import httpx2

from promptreg_nb.utils.deferred_imports import defer_imports

# `openai.types` is over 500 modules of models, which nothing here uses.
with defer_imports(importer=r"openai(?!\.types\b).*", imported=r"openai\.types\b.*|openai"):
    import openai


def get_sdk_headers() -> dict[str, str]:
    """Return the SDK's default headers, without authorization."""
    with openai.OpenAI(api_key="unused", http_client=httpx2.Client(trust_env=False)) as client:
        headers = client.default_headers.items()
    return {name: value for name, value in headers if isinstance(value, str) and name.lower() != "authorization"}
