"""Who sits where in a run: in training, when its best checkpoint is picked, and in each row of its report."""

from __future__ import annotations

import dataclasses

from aggravation_env import InputError, Rules

from .opponents import EXPERT, RANDOM, THE_LEARNER, BareList, Opponent, Table, is_seated

Pools = list[Table]  # one for each seat to the learner's left


@dataclasses.dataclass(frozen=True)
class Seats:
    """What a config says about the other players, and what follows from it."""

    section: str  # the algorithm's
    rules: Rules
    opponents: Table
    partners: Table | None  # None if the algorithm takes none, and so plays all seats of its team
    named_judge: Table
    named_report: list[Table]
    follows_training: bool  # a run in format 1 or 2 is judged by "expert", and beside itself
    is_coalition: bool  # the opponents play the side to the learner's left, and the learner all others

    @property
    def in_training(self) -> Pools:
        if self.is_coalition:
            sides = (seat % self.rules.sides for seat in range(1, self.rules.players))
            return [self.opponents if side == 1 else THE_LEARNER for side in sides]
        return self._pools(self.opponents, THE_LEARNER if self.partners is None else self.partners or self.opponents)

    @property
    def are_all_learners(self) -> bool:
        return all(one.is_learner for pool in self.in_training for one in pool)

    @property
    def own_judge(self) -> Table:
        """The fixed opponents of training: in their seats, if all the rivals' seats have one, and else as a pool."""
        rivals = self._fixed_rivals()
        if all(rivals) and len(set(map(signature, rivals))) > 1:
            pools = enumerate(map(_fixed_in, self.in_training), start=1)
            return [_plain(one, seat) for seat, pool in pools for one in pool or THE_LEARNER]
        return list({one.key: _plain(one) for pool in rivals for one in pool}.values())

    @property
    def judge(self) -> Table:
        """Against whom the best checkpoint is picked."""
        return self.named_judge or self.own_judge or EXPERT

    @property
    def report(self) -> list[Table]:
        alone = [[Opponent(player=one.player)] for pool in self._fixed_rivals() for one in pool]
        each_once = {signature(table): table for table in [RANDOM, EXPERT, *alone]}
        together = [self.own_judge] if len(self.own_judge) > 1 else []
        return list(filter(None, self.named_report)) or [*each_once.values(), *together]

    @property
    def in_validation(self) -> Pools:
        """A team is judged beside the partners that the config names, and else beside itself."""
        return self._in_evaluation(self.judge, bool(self.partners) or is_seated(self.opponents))

    @property
    def in_report(self) -> list[Pools]:
        """For each row. Those of a team beside itself come first, and then any with other partners."""
        alone, partnered = ([self._in_evaluation(table, others) for table in self.report] for others in (False, True))
        return alone + [pools for pools, usual in zip(partnered, alone, strict=True) if pools != usual]

    def _fixed_rivals(self) -> Pools:
        pools = enumerate(self.in_training if self.follows_training else [], start=1)
        return [_fixed_in(pool) for seat, pool in pools if seat % self.rules.sides]

    def _in_evaluation(self, table: Table, with_partners: bool) -> Pools:
        """A team is its own partner, or else has the fixed partners of its training."""
        pools, sides = self._pools(table, THE_LEARNER), self.rules.sides
        if with_partners and self.follows_training and not self._fills_every_seat(table):
            pools[sides - 1 :: sides] = [_fixed_in(pool) or THE_LEARNER for pool in self._own_team()]
        return pools

    def _own_team(self) -> Pools:
        return self.in_training[self.rules.sides - 1 :: self.rules.sides]

    def _fills_every_seat(self, table: Table) -> bool:
        return any(one.seat == self.rules.players - 1 for one in table)

    def _pools(self, table: Table, partners: Table) -> Pools:
        """The learner's own team has the `partners`, unless the table fills those seats too."""
        seats = range(1, self.rules.players)
        if self._fills_every_seat(table):
            return [[one for one in table if one.seat == seat] for seat in seats]
        sides = (seat % self.rules.sides for seat in seats)
        return [[one for one in table if one.seat in (None, side)] if side else partners for side in sides]

    def check(self) -> None:
        """Refuse what does not fit the table. That depends on a run's format, so it comes after the config is read."""
        opponents, partners = f"{self.section}.opponents", f"{self.section}.partners"
        judges = [("evaluation.opponent", self.judge), *(("evaluation.report", table) for table in self.report)]
        for key, table in [(opponents, self.opponents), *judges]:
            self._check_table(key, table)
        if self.partners and not self.rules.teams:
            raise InputError(f"{partners} is for a game of teams. Set rules.teams, or leave the partners out.")
        if self.partners is None and not all(one.is_learner for pool in self._own_team() for one in pool):
            raise InputError(f'{self.section} plays all seats of its own team. Write "learner" there in {opponents}.')
        if self.partners and self._fills_every_seat(self.opponents):
            raise InputError(f"{opponents} fills every seat, its partners' too. Leave {partners} out.")
        if self.partners == [] and is_seated(self.opponents) and not self._fills_every_seat(self.opponents):
            raise InputError(f"{opponents} names only the other teams. Set {partners} too.")

    def _check_table(self, key: str, table: Table) -> None:
        if self.is_coalition and (is_seated(table) or not all(one.is_fixed for one in table)):
            raise InputError(f"A coalition plays against one side. Set {key} to a fixed player, or a pool of such.")
        rules, seats = self.rules, sorted({one.seat for one in table if one.seat})
        counts = {rules.players - 1, rules.sides - 1}
        if seats and not (len(seats) in counts and seats[-1] == len(seats)):
            teams = f", or {rules.sides - 1} for the other teams" if rules.teams else ""
            raise InputError(
                f"{key} names the seats {', '.join(map(str, seats))}, but {rules!r} has {rules.players - 1} other "
                f"seats{teams}. Name each of them, or one player for all."
            )
        if (
            isinstance(table, BareList)
            and not self.is_coalition
            and (len(table.typed) in counts or len(table.typed) > len(table))
        ):
            names = table.typed
            seated = f'"{"+".join(names)}"'
            pool = "{ " + ", ".join(f'"{name}" = {names.count(name)}' for name in dict.fromkeys(names)) + " }"
            if not all(isinstance(one.player, str) for one in table):
                seated, pool = ('[{"player": ..., "' + word + '": 1}, ...]' for word in ("seat", "weight"))
            as_seats = f"For one player in each seat, write {seated}. " * (len(names) in counts)
            raise InputError(
                f"{key} is a list, which could mean seats or a pool. {as_seats}For a pool from which each seat draws, "
                f"write {pool}."
            )


def signature(table: Table) -> tuple[tuple[object, float], ...]:
    """Equal for two pools that draw the same players equally often."""
    return tuple((one.key, one.weight / sum(other.weight for other in table)) for one in table)


def _fixed_in(table: Table) -> Table:
    return [one for one in table if one.is_fixed]


def _plain(opponent: Opponent, seat: int | None = None) -> Opponent:
    """Without its options, which an evaluation takes from the opponents of training."""
    return Opponent(player=opponent.player, weight=opponent.weight, seat=seat)
