"""Users' own code, named as `module:name`."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from .checks import InputError, nearest

imported_modules: set[str] = set()  # Ray's workers may not have these, so they are sent along


def is_import_path(spec: str) -> bool:
    module, _, name = spec.partition(":")
    return all(part.isidentifier() for part in [*module.split("."), *name.split(".")])


def import_name(spec: str) -> Any:
    """What `module:name` names. The working folder is searched too."""
    module_name, _, name = spec.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        found = importlib.import_module(module_name)
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot import {module_name!r} for {spec}: {error!r}. The module must be installed "
            "or in the working folder, and is named without .py."
        ) from error
    imported_modules.add(module_name)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [known for known in dir(found) if not known.startswith("_")]
            raise InputError(f"{module_name} has no {name!r}. {nearest(part, public)}")
        found = getattr(found, part)
    return found


def import_object(spec: str) -> Any:
    """As `import_name`, but an instance if that is a class."""
    found = import_name(spec)
    try:
        return found() if isinstance(found, type) else found
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{spec}() raised {error!r}. Name an instance, or a class without arguments.") from error


def name_of(code: Any) -> str:
    """Text for a function, a class or an object: `module:name` if that finds it again, and else `<name>`."""
    module, name = getattr(code, "__module__", None), getattr(code, "__name__", None)
    if module != "__main__" and isinstance(name, str) and getattr(sys.modules.get(str(module)), name, None) is code:
        return f"{module}:{name}"
    return f"<{str(getattr(code, 'name', name or type(code).__name__)).strip('<>')}>"


def require_named(text: str, advice: str) -> None:
    """Refuse the `<name>` that `name_of` wrote for something that cannot be imported."""
    if text.startswith("<") and text.endswith(">"):
        raise InputError(f"{text} was given as a Python object, which a run cannot store. {advice}")
