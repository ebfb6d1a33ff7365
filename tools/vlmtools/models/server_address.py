"""Where a served model is."""

import os
from dataclasses import replace
from urllib.parse import urlsplit

from vlmtools.core.errors import UsageError
from vlmtools.core.settings import Settings
from vlmtools.models.naming import SERVED

OPENAI_URL = "https://api.openai.com/v1"


def with_server_address(checkpoint: str, settings: Settings) -> Settings:
    """Spell the address out, so that a container and the result both have it."""
    if not checkpoint.startswith(SERVED):
        if settings.base_url or settings.model_revision:
            raise UsageError("--base-url and --model-revision are for served models.", f"Give CKPT as {SERVED}<model>.")
        return settings
    url = (settings.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).strip()
    # The address goes into arguments, logs and results, so it is not repeated until it is known to hold no secret.
    if "@" in url or "?" in url:
        raise UsageError("the server's address must hold no password and no query.", "Put the key in OPENAI_API_KEY.")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise UsageError(f'"{url}" is not the address of a server.', "Try: --base-url http://localhost:8000/v1")
    return replace(settings, base_url=url.rstrip("/"))


def needs_attempt(checkpoint: str, settings: Settings) -> bool:
    return checkpoint.startswith(SERVED) and not (settings.model_revision or settings.attempt)
