"""Real benchmark data, which cannot be part of this repository and is kept beside it."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"


def skip_or_fail(reason):
    """CI has all that the tests need, so a skip there would hide a fault."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    path = SHARED_DATA / relative
    if not path.exists():
        skip_or_fail(f"{path} is absent")
    return path
