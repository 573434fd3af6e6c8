"""`Config`: all settings of a run, checked. docs/settings.md says what each means.

An algorithm brings its own section. It is a plug-in, which is found by its name and only when a config names it.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
import warnings
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_serializer, field_validator

from aggravation_env import OBSERVATION_NAMES, InputError, Observation, Rules, Task, get_task
from aggravation_env.formats.checkpoint import CUSTOM, FEWEST_HIDDEN, KINDS, POLICY, POOLED, VALUE
from aggravation_env.formats.rules import RULE_OPTIONS, checked_varied, rule_sets, stored_rules
from aggravation_env.util.checks import known_keys, nearest, one_of, shown
from aggravation_env.util.files import require_version
from aggravation_env.util.imports import import_name, is_import_path, require_named

from .opponents import (
    THE_LEARNER,
    Judge,
    Judges,
    Opponent,
    OpponentSettings,
    PolicySettings,
    before_seats,
)
from .seats import Seats
from .sections import (
    AlgorithmSettings,
    RewardSettings,
    Section,
    as_text,
    keys_of,
    plain_key,
    rule_value,
    word,
)

FORMAT = 3  # `in_format` says what 1 and 2 mean to a run that began in them
_PLUG_INS = importlib.import_module("aggravation_agents.training.algorithms")  # one file for each shipped algorithm
ALGORITHMS = tuple(module.name for module in pkgutil.iter_modules(_PLUG_INS.__path__))
# With what each learns and the observation that it needs; "mlp" fits all.
NETWORKS = {"move-scorer": (POLICY, "moves"), "track": (POLICY, "board"), POOLED: (VALUE, "marbles"), "mlp": None}
WIDTHS = {"hidden", "value_hidden"}  # the settings that only shipped networks read
_POOLED_WIDTHS = [64, 128, 32, 32]

S = TypeVar("S", bound=Section)


class Evaluation(Section):
    checkpoints: int = Field(default=10, ge=1, le=1000)
    opponent: Judge = []  # with none, `Seats.judge` follows from the opponents of training
    games: int = Field(default=4000, ge=1, le=10**7)
    final_games: int = Field(default=20_000, ge=1, le=10**8)
    playoff_games: int = Field(default=0, ge=0, le=10**8)  # 0 means as many as `final_games`
    report: Judges = []  # and so does `Seats.report`
    regret: bool = False
    pick: Annotated[Literal["best", "last"], BeforeValidator(word)] = "best"


class Config(Section):
    """Make one with `checked_config`."""

    format: int = FORMAT
    task: str = ""
    algorithm: Any = "ppo"
    observation: Any = ""
    network: Any = ""
    seed: int = Field(default=0, ge=0, lt=2**63)
    steps: int = Field(default=5_000_000, ge=1, le=10**13)
    start_from: str = ""
    threads: int = Field(default=2, ge=1, le=256)
    device: Annotated[str, BeforeValidator(word)] = "cpu"
    rules: Any = Rules()
    evaluation: Evaluation = Evaluation()
    # These are not keys, but follow from the algorithm.
    algorithm_class: Any = Field(default=None, exclude=True)
    learning: Any = Field(default=None, exclude=True)  # its section
    varied_rules: Any = Field(default=None, exclude=True)

    @field_validator("format")
    @classmethod
    def _known_format(cls, found: int) -> int:
        require_version(found, FORMAT)
        return FORMAT  # a new run is in today's format, whatever file it is made from

    @field_validator("observation")
    @classmethod
    def _known_observation(cls, given: Any) -> Any:
        return given if given == "" else _observation(given)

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

    @field_serializer("algorithm", "observation", "network")
    def _name_code(self, given: Any) -> str:
        return as_text(given)

    @property
    def seats(self) -> Seats:
        learning, judges = self.learning, (self.evaluation.opponent, self.evaluation.report)
        opponents = learning.opponents if isinstance(learning, OpponentSettings) else THE_LEARNER
        partners = learning.partners if isinstance(learning, PolicySettings) else None
        is_coalition = isinstance(learning, OpponentSettings) and learning.is_coalition()
        return Seats(self.algorithm_class.name, self.rules, opponents, partners, *judges, self.format > 2, is_coalition)

    @property
    def reward(self) -> Any:
        return self.learning.reward if isinstance(self.learning, RewardSettings) else None

    @property
    def opponents_by_key(self) -> dict[str, list[Opponent]]:
        seats = self.seats
        return {
            f"{seats.section}.opponents": seats.opponents,
            f"{seats.section}.partners": seats.partners or [],
            "evaluation.opponent": seats.judge,
            "evaluation.report": [one for table in seats.report for one in table],
        }

    @property
    def opponents(self) -> list[Opponent]:
        return [opponent for opponents in self.opponents_by_key.values() for opponent in opponents]

    @property
    def plays_itself(self) -> bool:
        return any(one.is_self for pool in self.seats.in_training for one in pool)

    @property
    def has_users_observation(self) -> bool:
        return self.observation not in OBSERVATION_NAMES

    @property
    def has_users_network(self) -> bool:
        return not (isinstance(self.network, str) and self.network in NETWORKS)

    @property
    def board_follows_players(self) -> bool:
        """Whether the run plays on another board than that of its rules, although it does not vary `arms`."""
        if "arms" in self.varied_rules:
            return False
        return any(rules.arms != self.rules.arms for rules in rule_sets(self.rules, self.varied_rules))

    def in_format(self, stored: int) -> Self:
        """This config for a run that began in the `stored` format, and so keeps it.

        In format 1, "self" was renewed at each checkpoint, and "champion" meant champion-v1 under more rules. In 1
        and 2, "expert" judged a run that named no judge, and there were neither seats nor "learner".
        """
        learning, evaluation = self.learning, self.evaluation
        if stored < 3:
            judges = {"opponent": before_seats(evaluation.opponent), "report": [*map(before_seats, evaluation.report)]}
            evaluation = evaluation.model_copy(update=judges)
            if isinstance(learning, PolicySettings):
                learning = learning.model_copy(update={"opponents": before_seats(learning.opponents)})
        if stored == 1 and self.plays_itself and "pool_renewals" not in learning.model_fields_set:
            learning = learning.model_copy(update={"pool_renewals": self.evaluation.checkpoints})
        return self.model_copy(update={"format": stored, "learning": learning, "evaluation": evaluation})

    def resolved(self) -> dict[str, Any]:
        """Every setting that the run uses, as a config file has them."""
        unused = (WIDTHS if self.has_users_network else set()) | (set() if self.plays_itself else {"pool_renewals"})
        seats = self.seats
        if isinstance(self.learning, PolicySettings):
            unused |= set() if seats.partners else {"partners"}
        elif isinstance(self.learning, OpponentSettings) and seats.are_all_learners:
            unused |= {"opponents", "pool_size"}
        section = self.learning.model_dump(mode="json", exclude=unused, exclude_none=True)
        evaluation = self.evaluation.model_copy(update={"opponent": seats.judge, "report": seats.report})
        judged = self.model_copy(update={"evaluation": evaluation})
        common = judged.model_dump(mode="json", exclude=None if self.task else {"task"})
        if evaluation.pick == "best":  # as in the configs that were stored without that key
            del common["evaluation"]["pick"]
        if self.board_follows_players:
            del common["rules"]["arms"]
        return {**common, self.algorithm_class.name: section}


def checked_config(settings: dict[str, Any], source: object) -> Config:
    """`source` names the settings in errors. Those outside the algorithm's section come before torch's slow import."""
    chosen = _algorithm_name(settings.get("algorithm", "ppo"))
    name = chosen if chosen in ALGORITHMS else _algorithm_class(chosen).name
    sections = {key: settings[key] for key in (*ALGORITHMS, name) if key in settings}
    common = {key: value for key, value in settings.items() if key not in sections} | {"algorithm": chosen}
    try:
        known_keys("key", common, dict.fromkeys([*keys_of(Config), *ALGORITHMS, name]))
        task = get_task(common["task"]) if common.get("task") else None
    except InputError as error:
        raise InputError(f"Bad setting in {source}: {error}{_belongs_elsewhere(str(error))}") from None
    config = _validated(Config, _with_task_defaults(task, common) if task else common, source)
    algorithm, own = _algorithm_class(chosen), sections.pop(name, {})
    own = _with_defaults(own, _fixed_in_section(task, algorithm.Settings)) if task else own
    config = _with_algorithm(config, algorithm, _validated(algorithm.Settings, own, source, name))
    for other, section in sections.items():
        _validated(_algorithm_class(other).Settings, section, source, other)
        warnings.warn(f'[{other}] has no effect, since algorithm = "{as_text(chosen)}".', stacklevel=2)
    for warning in _warnings_about(config, settings):
        warnings.warn(warning, stacklevel=2)
    return _held_to_task(task, config) if task else config


def _validated(model: type[S], table: Any, source: object, *section: str) -> S:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        faults = (_explained(fault, section) for fault in error.errors()[:3])
        raise InputError(f"Bad setting in {source}: {' '.join(faults)}") from None


def _explained(fault: Any, section: tuple[str, ...]) -> str:
    where = ".".join(map(str, [*section, *fault["loc"]]))
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if isinstance(fault["input"], dict):
        return f"{f'[{where}] ' if where else ''}{message}.{_belongs_elsewhere(message)}"
    return f"{where} = {shown(fault['input'])}: {message}."


def _belongs_elsewhere(message: str) -> str:
    """For a message about an unknown key: the sections that do have that key."""
    if not (unknown := re.match(r"Unknown key '(\w+)'", message)):
        return ""
    sections = {name: keys_of(_algorithm_class(name).Settings) for name in ALGORITHMS}
    sections |= {"rules": list(RULE_OPTIONS), "evaluation": keys_of(Evaluation)}
    homes = [f"{name}.{unknown[1]}" for name, keys in sections.items() if unknown[1] in keys]
    homes += [f"{unknown[1]}, outside any section"] if unknown[1] in keys_of(Config) else []
    return f" There is {' and '.join(homes)}." if homes else ""


def _warnings_about(config: Config, settings: dict[str, Any]) -> Iterator[str]:
    """Settings that are allowed, and probably not meant."""
    section, learning = config.algorithm_class.name, config.learning
    for key in sorted(WIDTHS & learning.model_fields_set if config.has_users_network else ()):
        yield f"{section}.{key} has no effect, since the network is your own."
    if learning.final_learning_rate > learning.learning_rate and "final_learning_rate" not in learning.model_fields_set:
        yield f"The learning rate will rise to {learning.final_learning_rate:g}. Set {section}.final_learning_rate too."
    if "arms" in settings.get("rules", {}) and config.board_follows_players:
        yield "rules.arms is not kept: each number of players takes its usual board. To choose, vary arms too."
    if config.algorithm_class.learns == POLICY and config.observation in ("values", "marbles"):
        yield f'The observation "{config.observation}" has no die, so a policy cannot tell moves apart. Try "board".'


def _observation(given: Any) -> Any:
    """A built-in observation's name in lower case, or a user's `Observation` or its "module:name" as it is."""
    if isinstance(given, Observation) or (isinstance(given, str) and (is_import_path(given) or given.startswith("<"))):
        return given
    if word(given) not in OBSERVATION_NAMES:
        raise InputError(
            f"Unknown observation {shown(given)}. {nearest(given, OBSERVATION_NAMES)} Or give an Observation, as "
            "views:mine for mine in views.py"
        )
    return word(given)


def _algorithm_name(given: Any) -> Any:
    """A shipped algorithm's name in lower case, or a user's class or "module:Class" as it is."""
    if not isinstance(given, str) or word(given) in ALGORITHMS:
        return word(given)
    require_named(given, 'Give it again, as settings={"algorithm": ...}.')
    if not is_import_path(given):
        raise InputError(f"Unknown algorithm {shown(given)}. {nearest(given, ALGORITHMS)} Or give module:Class.")
    return given


def _algorithm_class(given: Any) -> Any:
    """The class, if it has all that a config needs of it. The trainer checks its methods."""
    if given in ALGORITHMS:
        members = vars(importlib.import_module(f"{_PLUG_INS.__name__}.{given}")).values()
        given = next(member for member in members if inspect.isclass(member) and getattr(member, "name", "") == given)
    given = import_name(given) if isinstance(given, str) else given
    found: Any = given
    if not inspect.isclass(given):
        raise InputError(f"The algorithm {as_text(given)} is not a subclass of aggravation_agents.Algorithm.")
    if missing := [name for name in ("name", "learns", "Settings", "observation") if not hasattr(found, name)]:
        raise InputError(f"The algorithm {as_text(given)} lacks {', '.join(missing)}. See help(Algorithm).")
    base = PolicySettings if one_of("learns", found.learns, KINDS) == POLICY else AlgorithmSettings
    if not inspect.isclass(found.Settings) or not issubclass(found.Settings, base):
        raise InputError(f"The Settings of the algorithm {as_text(given)} must be a subclass of {base.__name__}.")
    if found.learns == CUSTOM and not getattr(found, "player_of", None):
        raise InputError(f'The algorithm {as_text(given)} learns a "{CUSTOM}" network, and so needs player_of.')
    if found.name != plain_key(str(found.name)) or "." in found.name or found.name in Config.model_fields:
        raise InputError(f"{shown(found.name)} cannot name an algorithm's section. Use another word, in lower case.")
    return found


def _with_algorithm(config: Config, algorithm: Any, learning: AlgorithmSettings) -> Config:
    """Add the algorithm's section, and the observation and the network that follow from it."""
    needed = NETWORKS.get(config.network) if isinstance(config.network, str) else None
    usual = needed[1] if needed else algorithm.observation
    # A stored config can only name what its algorithm brings.
    observation = _observation(usual if config.observation in ("", as_text(usual)) else config.observation)
    own = getattr(algorithm, "default_network", None)
    fitting = [name for name, only in NETWORKS.items() if only in (None, (algorithm.learns, observation))]
    if algorithm.learns == CUSTOM and (config.network in tuple(NETWORKS) or (config.network == "" and not own)):
        raise InputError(f"No shipped network fits {as_text(algorithm)}. Name yours, with network or default_network.")
    if needed and config.network not in fitting:
        raise InputError(
            f'network = "{config.network}" is a {needed[0]} network for the observation "{needed[1]}". With '
            f'algorithm = "{as_text(config.algorithm)}" and observation = "{observation}", use '
            f"{' or '.join(fitting)}, or your own."
        )
    network = own if own and config.network in ("", as_text(own)) else config.network
    network = fitting[0] if network == "" else network
    varied = checked_varied(config.rules, learning.varied_rules(), algorithm.name)
    if varied and network != POOLED and network in fitting:
        raise InputError(
            f'This run has many sets of rules, and the shipped network for "{observation}", "{network}", fits one '
            'set of rules. Give a network of your own, or learn values with "pooled" on the observation "marbles".'
        )
    if network == POOLED and len(learning.hidden) < FEWEST_HIDDEN:
        if "hidden" in learning.model_fields_set:
            raise InputError(
                f'The network "pooled" needs {FEWEST_HIDDEN} or more widths in {algorithm.name}.hidden, such as '
                f"{_POOLED_WIDTHS}: for marbles, for players, for their summary and for the context."
            )
        is_reply = isinstance(learning, OpponentSettings) and not all(one.is_learner for one in learning.opponents)
        # A reply has one more layer, with which it can begin from the champion's weights.
        learning = learning.model_copy(update={"hidden": _POOLED_WIDTHS + _POOLED_WIDTHS[-1:] * is_reply})
    found = {"learning": learning, "varied_rules": varied, "observation": observation, "network": network}
    return config.model_copy(update={"algorithm_class": algorithm, **found})


def _with_defaults(given: Any, default: Any) -> Any:
    return default | given if isinstance(default, dict) and isinstance(given, dict) else given


def _with_task_defaults(task: Task, common: dict[str, Any]) -> dict[str, Any]:
    """A task of the benchmark supplies the settings that it fixes."""
    defaults = {
        "observation": task.options["observation"],
        "rules": stored_rules(task.rules),
        "evaluation": {"opponent": task.opponent, "report": [task.opponent]},
    }
    supplied = {key: _with_defaults(common.get(key, default), default) for key, default in defaults.items()}
    return common | supplied | {"task": task.id}


def _fixed_in_section(task: Task, section: type[AlgorithmSettings]) -> dict[str, Any]:
    """Those options of the task's environment that an algorithm takes under the same name."""
    options = task.options | {"opponents": {task.opponent: 1.0}}
    keys = ["shaping", "skip_forced", *["opponents"] * issubclass(section, PolicySettings)]
    return {key: options[key] for key in keys if key in keys_of(section)}


def _held_to_task(task: Task, config: Config) -> Config:
    """Refuse what differs from the task. The run takes all steps of the budget, unless it asks for fewer."""
    name, resolved = config.algorithm_class.name, config.resolved()
    fixed = {"rules": task.rules, "observation": task.options["observation"], "start_from": ""}
    found = {key: getattr(config, key) for key in fixed}
    for key, value in _fixed_in_section(task, type(config.learning)).items():
        fixed[f"{name}.{key}"], found[f"{name}.{key}"] = value, resolved[name][key]
    for key, given in {"partners": config.seats.partners, "reward": config.reward}.items():
        fixed[f"{name}.{key}"], found[f"{name}.{key}"] = None, resolved[name][key] if given else None
    if config.seats.is_coalition:
        raise InputError(f"{task.id} is for one learner, and not for a coalition. Leave the task out.")
    if not config.seats.are_all_learners:  # values may also be learned by self-play
        fixed[f"{name}.opponents"], found[f"{name}.opponents"] = {task.opponent: 1.0}, resolved[name]["opponents"]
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
