"""The settings that every run has. An algorithm's own are in its file.

What `task` in a config means: it supplies the settings that a task of the benchmark fixes, and refuses others.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from aggravation_env import OBSERVATION_NAMES, InputError, Rules, Task, get_task
from aggravation_env.formats.checkpoint import FEWEST_HIDDEN, POLICY, POOLED, VALUE
from aggravation_env.formats.rules import RULE_OPTIONS, checked_varied, rule_sets, stored_rules
from aggravation_env.util.checks import known_keys, nearest, one_of, shown
from aggravation_env.util.files import require_version
from aggravation_env.util.imports import import_name, is_import_path, require_named

from ..training import algorithms
from ..training.algorithm import Algorithm, AlgorithmSettings, PolicySettings
from .sections import OneOpponent, Opponent, Section, SomeOpponents, as_text, keys_of, plain_key, rule_value, word

FORMAT = 2  # `in_format` says what 1 means to a run that began in it
ALGORITHMS = tuple(module.name for module in pkgutil.iter_modules(algorithms.__path__))
# With what each learns and the observation that it needs; "mlp" fits all.
NETWORKS = {"move-scorer": (POLICY, "moves"), "track": (POLICY, "board"), POOLED: (VALUE, "marbles"), "mlp": None}
WIDTHS = {"hidden", "value_hidden"}  # the settings that only shipped networks read
_POOLED_WIDTHS = [64, 128, 32, 32]


def is_shipped(given: Any, names: Any) -> bool:
    return isinstance(given, str) and given in names


def algorithm_name(given: Any) -> Any:
    """A shipped algorithm's name in lower case, or a user's as it is."""
    if not isinstance(given, str) or word(given) in ALGORITHMS:
        return word(given)
    require_named(given, 'Give it again, as settings={"algorithm": ...}.')
    if not is_import_path(given):
        raise InputError(f"Unknown algorithm {shown(given)}. {nearest(given, ALGORITHMS)} Or give module:Class.")
    return given


def algorithm_class(given: Any) -> type[Algorithm]:
    """From `algorithm_name`. It imports torch, which takes a moment."""
    if is_shipped(given, ALGORITHMS):
        members = vars(importlib.import_module(f"{algorithms.__name__}.{given}")).values()
        given = next(member for member in members if inspect.isclass(member) and getattr(member, "name", "") == given)
    found = import_name(given) if isinstance(given, str) else given
    if not inspect.isclass(found) or not issubclass(found, Algorithm):
        raise InputError(f"The algorithm {as_text(given)} is not a subclass of aggravation_agents.Algorithm.")
    missing = [name for name in ("name", "learns", "Settings", "observation") if not hasattr(found, name)]
    if missing := [*missing, *sorted(found.__abstractmethods__)]:
        raise InputError(f"The algorithm {as_text(given)} lacks {', '.join(missing)}. See help(Algorithm).")
    base = PolicySettings if one_of("learns", found.learns, (POLICY, VALUE)) == POLICY else AlgorithmSettings
    if not inspect.isclass(found.Settings) or not issubclass(found.Settings, base):
        raise InputError(f"The Settings of the algorithm {as_text(given)} must be a subclass of {base.__name__}.")
    if found.name != plain_key(str(found.name)) or "." in found.name or found.name in Config.model_fields:
        raise InputError(f"{shown(found.name)} cannot name an algorithm's section. Use another word, in lower case.")
    return found


def _with_pooled_widths(learning: AlgorithmSettings, section: str) -> AlgorithmSettings:
    if len(learning.hidden) >= FEWEST_HIDDEN:
        return learning
    if "hidden" in learning.model_fields_set:
        raise InputError(
            f'The network "pooled" needs {FEWEST_HIDDEN} or more widths in {section}.hidden, such as '
            f"{_POOLED_WIDTHS}: for marbles, for players, for their summary and for the context."
        )
    return learning.model_copy(update={"hidden": _POOLED_WIDTHS})


class Evaluation(Section):
    checkpoints: int = Field(default=10, ge=1, le=1000)
    """How many checkpoints are saved and evaluated, evenly over the run."""
    opponent: OneOpponent = Opponent(player="expert")
    """Whom checkpoints play."""
    games: int = Field(default=4000, ge=1, le=10**7)
    """Games for each checkpoint."""
    final_games: int = Field(default=20_000, ge=1, le=10**8)
    """Games in each row of the final report."""
    playoff_games: int = Field(default=0, ge=0, le=10**8)
    """Games for each of the three best checkpoints in their playoff; 0 means as many as `final_games`."""
    report: SomeOpponents = [Opponent(player="random"), Opponent(player="expert")]
    """The opponents of the final report."""
    regret: bool = False
    """Also measure each checkpoint's regret by the solved game's exact values."""


class Config(Section):
    format: int = FORMAT
    """The version of this file's format."""
    task: str = ""
    """A task of the benchmark. It fixes the rules, the observation, the opponents, the rewards and the most steps."""
    algorithm: Annotated[Any, BeforeValidator(algorithm_name)] = "ppo"
    """"ppo" against opponents, "td" for values by self-play, "mixed_td" for many rules, or your "module:Class"."""
    observation: Annotated[str, BeforeValidator(word)] = ""
    """What the network is shown; by default the one that the network or the algorithm names."""
    network: Any = ""
    """"move-scorer", "track", "pooled", "mlp", or your own as "module:name"; by default the first that fits."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Fixes the weights, for a given machine and number of threads."""
    steps: int = Field(default=5_000_000, ge=1, le=10**13)
    """The learner's moves for PPO; rolls for TD. Rounded up to whole rollouts."""
    start_from: str = ""
    """A checkpoint, a run folder or a champion's name, whose weights to begin with."""
    threads: int = Field(default=2, ge=1, le=256)
    """For torch, self-play and evaluation."""
    device: Annotated[str, BeforeValidator(word)] = "cpu"
    """Torch's device for the network being trained."""
    rules: Any = Rules()
    """The options of `Rules`."""
    evaluation: Evaluation = Evaluation()
    # Not keys: `for_algorithm` fills these in.
    algorithm_class: Any = Field(default=None, exclude=True)
    learning: Any = Field(default=None, exclude=True)  # the algorithm's section
    varied_rules: Any = Field(default=None, exclude=True)

    @field_validator("format")
    @classmethod
    def _known_format(cls, found: int) -> int:
        require_version(found, FORMAT)
        return FORMAT  # a new run is in today's format, whatever file it is made from

    @field_validator("task")
    @classmethod
    def _known_task(cls, given: str) -> str:
        return given and get_task(given).id

    @field_validator("observation")
    @classmethod
    def _known_observation(cls, given: str) -> str:
        return given and one_of("observation", given, OBSERVATION_NAMES)

    @field_validator("network")
    @classmethod
    def _known_network(cls, given: Any) -> Any:
        if not isinstance(given, str) or not given or is_import_path(given) or given.startswith("<"):
            return given
        if (name := plain_key(given).replace("_", "-")) not in NETWORKS:
            raise InputError(f"Unknown network. {nearest(name, NETWORKS)} Or write nets:make for make() in nets.py")
        return name

    @field_validator("rules", mode="before")
    @classmethod
    def _make_rules(cls, given: Any) -> Rules:
        if not isinstance(given, dict):
            raise InputError(f"it should be a table with any of: {', '.join(RULE_OPTIONS)}")
        known_keys("key", given, RULE_OPTIONS)
        return Rules(**{name: rule_value(value) for name, value in given.items()})

    @field_serializer("rules")
    def _list_rules(self, rules: Rules) -> dict[str, Any]:
        return {name: value for name, value in stored_rules(rules).items() if value is not None}

    @field_serializer("algorithm", "network")
    def _name_code(self, given: Any) -> str:
        return as_text(given)

    def for_algorithm(self, algorithm: type[Algorithm], learning: AlgorithmSettings) -> Self:
        """This config with the algorithm's section, and with the observation and the network that follow from it."""
        needed = NETWORKS[self.network] if is_shipped(self.network, NETWORKS) else None
        usual = needed[1] if needed else algorithm.observation
        observation = one_of("observation", self.observation or usual, OBSERVATION_NAMES)
        fitting = [name for name, only in NETWORKS.items() if only in (None, (algorithm.learns, observation))]
        if needed and self.network not in fitting:
            raise InputError(
                f'network = "{self.network}" is a {needed[0]} network for the observation "{needed[1]}". With '
                f'algorithm = "{as_text(self.algorithm)}" and observation = "{observation}", use '
                f"{' or '.join(fitting)}, or your own."
            )
        network = fitting[0] if self.network == "" else self.network
        varied = checked_varied(self.rules, learning.varied_rules(), algorithm.name)
        if network == POOLED:
            learning = _with_pooled_widths(learning, algorithm.name)
        elif varied and is_shipped(network, NETWORKS):
            raise InputError(
                f'This run has many sets of rules, and the shipped network for "{observation}", "{network}", fits one '
                'set of rules. Give a network of your own, or learn values with "pooled" on the observation "marbles".'
            )
        found = {"learning": learning, "varied_rules": varied, "observation": observation, "network": network}
        return self.model_copy(update={"algorithm_class": algorithm, **found})

    def in_format(self, stored: int) -> Self:
        """This config for a run that began in the `stored` format, and so keeps it.

        In format 1, "self" was renewed at each checkpoint, and `champion_was_v1` under more rules.
        """
        learning = self.learning
        if stored == 1 and self.plays_itself and "pool_renewals" not in learning.model_fields_set:
            learning = learning.model_copy(update={"pool_renewals": self.evaluation.checkpoints})
        return self.model_copy(update={"format": stored, "learning": learning})

    @property
    def plays_itself(self) -> bool:
        return any(opponent.is_self for opponent in self.training_opponents)

    @property
    def board_follows_players(self) -> bool:
        """Whether the run plays on another board than that of its rules, although it does not vary `arms`."""
        if "arms" in self.varied_rules:
            return False
        return any(rules.arms != self.rules.arms for rules in rule_sets(self.rules, self.varied_rules))

    @property
    def has_users_network(self) -> bool:
        return not is_shipped(self.network, NETWORKS)

    @property
    def training_opponents(self) -> list[Opponent]:
        return self.learning.opponents if isinstance(self.learning, PolicySettings) else []

    @property
    def opponents(self) -> list[Opponent]:
        return [*self.training_opponents, self.evaluation.opponent, *self.evaluation.report]

    def resolved(self) -> dict[str, Any]:
        """Every setting that the run uses, as a config file has them."""
        unused = (WIDTHS if self.has_users_network else set()) | (set() if self.plays_itself else {"pool_renewals"})
        section = self.learning.model_dump(mode="json", exclude=unused, exclude_none=True)
        common = self.model_dump(mode="json", exclude=None if self.task else {"task"})
        if self.board_follows_players:
            del common["rules"]["arms"]
        return {**common, self.algorithm_class.name: section}


def _fixed_in_section(task: Task, section: type[AlgorithmSettings]) -> dict[str, Any]:
    """Those of the environment's options that an algorithm takes under the same name."""
    options = task.options | {"opponents": {task.opponent: 1.0}}
    return {key: options[key] for key in ("opponents", "shaping", "skip_forced") if key in keys_of(section)}


def with_task_defaults(task: Task, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings outside the algorithm's section."""
    defaults = {
        "observation": task.options["observation"],
        "rules": stored_rules(task.rules),
        "evaluation": {"opponent": task.opponent, "report": [task.opponent]},
    }
    return settings | {key: _over(default, settings.get(key, default)) for key, default in defaults.items()}


def section_with_task_defaults(task: Task, section: type[AlgorithmSettings], table: Any) -> Any:
    return _over(_fixed_in_section(task, section), table)


def _over(default: Any, given: Any) -> Any:
    return default | given if isinstance(default, dict) and isinstance(given, dict) else given


def held_to_task(task: Task, config: Config) -> Config:
    """`config` with as many steps as the budget allows, unless it asks for fewer."""
    name, resolved = config.algorithm_class.name, config.resolved()
    fixed = {"rules": task.rules, "observation": task.options["observation"], "start_from": ""}
    found = {key: getattr(config, key) for key in fixed}
    for key, value in _fixed_in_section(task, type(config.learning)).items():
        fixed[f"{name}.{key}"], found[f"{name}.{key}"] = value, resolved[name][key]
    advice = "Leave it out, or leave the task out."
    for key in fixed:
        if found[key] != fixed[key]:
            raise InputError(f"{task.id} fixes {key} = {fixed[key]!r}, so it cannot be {found[key]!r}. {advice}")
    if config.varied_rules:
        raise InputError(f"{task.id} has one set of rules, and {name} varies them. Use another algorithm.")
    rollout = config.learning.games * config.learning.rollout
    most = task.budget // rollout * rollout
    if "steps" not in config.model_fields_set:
        return config.model_copy(update={"steps": most})
    if config.steps > most:
        raise InputError(
            f"{task.id} has a budget of {most:,} steps in whole rollouts, so steps cannot be {config.steps:,}. {advice}"
        )
    return config
