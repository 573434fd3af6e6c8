"""Code that is not ours: a user's, named as `module:name`, and the optional dependencies."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import warnings
from typing import Any

from .checks import InputError, blamed, nearest, raised

imported_modules: set[str] = set()  # Ray's workers may not have these, so they are sent along


def is_import_path(spec: str) -> bool:
    module, _, name = spec.partition(":")
    return all(part.isidentifier() for part in [*module.split("."), *name.split(".")])


def search_working_folder() -> None:
    """Let imports find modules in the working folder. It comes last, so that a user's file hides no library."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()


def import_name(spec: str) -> Any:
    """What `module:name` names. The working folder is searched too."""
    search_working_folder()
    hidden = _hidden_file(spec.partition(":")[0].partition(".")[0])
    try:
        found = _imported(spec)
    except InputError as error:
        if hidden:
            raise InputError(f"Cannot use {spec}. {hidden}") from error
        raise
    if hidden:
        warnings.warn(hidden, stacklevel=2)
    return found


def _hidden_file(module_name: str) -> str | None:
    """A message, if the working folder has this module and Python would import another of the same name."""
    local = importlib.machinery.PathFinder.find_spec(module_name, [os.getcwd()])
    loaded = sys.modules.get(module_name)
    taken = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(module_name)
    if not local or not local.origin or not taken or not taken.origin:
        return None
    if os.path.realpath(local.origin) == os.path.realpath(taken.origin):
        return None
    return (
        f"{os.path.relpath(local.origin)} in the working folder is hidden by another module called {module_name} "
        f"({taken.origin}), which Python finds first. Rename yours, for example to my_{module_name}."
    )


def _imported(spec: str) -> Any:
    module_name, _, name = spec.partition(":")

    def explain(error: BaseException) -> InputError:
        advice = "The module must be installed or in the working folder, and is named without .py."
        if isinstance(error, SystemExit):
            advice = 'Put the code that runs it as a script under `if __name__ == "__main__":`.'
        return InputError(f"Cannot import {module_name!r} for {spec}: that {raised(error)}. {advice}")

    with blamed(explain):
        found = importlib.import_module(module_name)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [known for known in dir(found) if not known.startswith("_")]
            raise InputError(f"{module_name} has no {name!r}. {nearest(part, public)}")
        found = getattr(found, part)
    imported_modules.add(module_name)
    return found


def import_object(spec: str) -> Any:
    """What `module:name` names, or an instance of it if it is a class."""
    found = import_name(spec)
    with blamed(lambda error: InputError(f"{spec}() {raised(error)}. Name an instance, or a class without arguments.")):
        return found() if isinstance(found, type) else found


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


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message says how to install it."""


def require_extra(extra: str, feature: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{feature} needs {module}. Install aggravation-env with its [{extra}] extra: "
                f"pip install '.[{extra}]' in a checkout."
            )


def parameters_of(function: Any) -> list[inspect.Parameter]:
    """A function that has no signature, as some that are written in C, counts as taking any arguments."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)]


def takes_masks(parameters: list[inspect.Parameter]) -> bool:
    """Whether a second argument can be passed, and has no default but None."""
    positional = [one for one in parameters if one.kind not in (one.KEYWORD_ONLY, one.VAR_KEYWORD)][:2]
    if any(one.kind == one.VAR_POSITIONAL for one in positional):
        return True
    return len(positional) == 2 and (positional[1].default is None or positional[1].default is positional[1].empty)
