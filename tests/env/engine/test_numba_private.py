"""A later Numba may drop or change any private name. That may cost time, but never the ability to play."""

import json
import os

from support import python

# Each changes Numba for this package alone, since Numba itself must go on working.
CHANGES = """
import importlib, sys, types
import numba

def is_our_call():
    return sys._getframe(2).f_globals["__name__"].startswith("aggravation_env")

def hide(module, hidden):
    whole = importlib.import_module(f"numba.core.{module}")
    def look_up(name):
        if name == hidden and is_our_call():
            raise AttributeError(name)
        return getattr(whole, name)
    sys.modules[whole.__name__] = types.ModuleType(whole.__name__)
    sys.modules[whole.__name__].__getattr__ = look_up

def break_for_subclasses(module, owner, name):
    owner = getattr(importlib.import_module(f"numba.core.{module}"), owner)
    method = getattr(owner, name)
    def changed(self, *arguments, **options):
        if type(self).__module__.startswith("aggravation_env"):
            raise TypeError(f"{name} has changed")
        return method(self, *arguments, **options)
    setattr(owner, name, changed)

def break_compile():
    method = numba.core.dispatcher.Dispatcher.compile
    def changed(self, signature):
        if is_our_call():
            raise AttributeError("compile")
        return method(self, signature)
    numba.core.dispatcher.Dispatcher.compile = changed

def rename_cache_file():
    method = numba.core.caching.FunctionCache.__init__
    def changed(self, function):
        method(self, function)
        del self._cache_file
    numba.core.caching.FunctionCache.__init__ = changed
"""
NO_OPTIONS = "hide('cpu', 'CPUTargetOptions')"
HIDDEN = [
    NO_OPTIONS,
    "hide('compiler', 'Compiler')",
    "hide('codegen', 'JITCodeLibrary')",
    "hide('caching', 'FunctionCache')",
    "hide('serialize', 'dumps')",
]
BROKEN = [
    "break_for_subclasses('compiler', 'Compiler', 'compile_extra')",
    "break_for_subclasses('compiler', 'Compiler', 'define_pipelines')",
    "break_for_subclasses('codegen', 'JITCodeLibrary', '_ensure_finalized')",
    "break_for_subclasses('caching', 'FunctionCache', '_load_overload')",
    "break_for_subclasses('caching', 'FunctionCache', 'save_overload')",
    "rename_cache_file()",
]

# The smallest of the engine's kernels that calls helpers and an intrinsic. It draws one of the legal moves.
CHOOSE = """
import numpy as np
from aggravation_env.engine.games import choose_randomly
from aggravation_env.engine.layout import GAME
games, chosen = np.zeros(1, GAME), np.zeros(1, np.int64)
games["legal"] = 1 << 7
choose_randomly(games, chosen)
"""
# Importing and warming up Numba takes longest, so that is done once, and each change gets a fork.
EACH_IN_A_FORK = """
import json, logging, os, gymnasium, pettingzoo
numba.njit(lambda: 0)()
for number, change in enumerate(sys.argv[2:]):
    if os.fork() == 0:
        os.environ["NUMBA_CACHE_DIR"] = f"cache-{number}"
        numba.config.reload_config()
        logged = []
        logging.getLogger("aggravation_env").addHandler(handler := logging.Handler())
        handler.emit = logged.append
        exec(change)
        exec(sys.argv[1])
        print(json.dumps([int(chosen[0]), any("Upgrade" in each.getMessage() for each in logged)]), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, change
"""
PLAY = """
import aggravation_env as ours
game, played = ours.Game(ours.Rules(players=2, marbles=1), seed=0), []
while not game.winners:
    played.append(game.legal_moves())
    game.play(played[-1][-1]) if played[-1] else game.pass_roll()
"""


def test_each_loss_only_logs_a_warning(tmp_path):
    changes = ["pass", *HIDDEN, *BROKEN]
    found = map(json.loads, python(CHANGES + EACH_IN_A_FORK, CHOOSE, *changes, cwd=tmp_path).splitlines())
    assert dict(zip(changes, found, strict=True)) == {change: [7, change != "pass"] for change in changes}
    assert list(tmp_path.glob("cache-0/*/*.nbc"))
    assert not list(tmp_path.rglob("*.nbi"))  # Numba's own cache has no checksums, so it is no fallback


def test_a_game_is_played_alike_without_any_of_them():
    scope = {}
    exec(PLAY, scope)
    code = "\n".join([CHANGES, *HIDDEN, "break_compile()", PLAY, "print(played)"])
    assert python(code) == f"{scope['played']}\n"


def test_code_that_counts_references_is_loaded_with_numbas_allocator(tmp_path):
    code = CHANGES + NO_OPTIONS + CHOOSE + "print(chosen[0], len(choose_randomly.stats.cache_hits))"
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert [python(code, env=env) for _ in range(2)] == ["7 0\n", "7 1\n"]
