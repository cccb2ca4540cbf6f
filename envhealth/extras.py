from importlib import import_module
from types import ModuleType

from envhealth.infra.errors import EnvhealthError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise EnvhealthError(
            f"{purpose} needs the {extra} extra: pip install 'envhealth[{extra}]'"
        ) from None
