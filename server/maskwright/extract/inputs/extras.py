"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from maskwright.failures import Failure


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = f"This needs {module.partition('.')[0]}, which comes with Maskwright's `{extra}` extra."
        raise Failure("missing_extra", message) from error
