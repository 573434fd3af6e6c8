"""A second statement of the rules, slow and literal on purpose. It shares no code with the engine."""

import functools

SEATS = {
    4: {2: [0, 2], 3: [0, 1, 2], 4: [0, 1, 2, 3]},
    6: {2: [0, 3], 3: [0, 2, 4], 4: [0, 1, 3, 4], 5: [0, 1, 2, 3, 4], 6: [0, 1, 2, 3, 4, 5]},
}


class NaiveRules:
    def __init__(self, rules):
        self.rules = rules
        self.track = 14 * rules.arms
        self.center = self.track + 4
        self.stars = [6 + 14 * k for k in range(rules.arms)]
        self.seats = SEATS[rules.arms][rules.players]
        self.walks, self.team = functools.cache(self.walks), functools.cache(self.team)

    def at_home(self, hole):
        return self.track <= hole <= self.track + 3

    def same_place(self, player, hole, other, other_hole):
        if hole == self.center or other_hole == self.center:
            return hole == other_hole
        if not (1 <= hole < self.track and 1 <= other_hole < self.track):
            return False
        return (hole + 14 * self.seats[player]) % self.track == (other_hole + 14 * self.seats[other]) % self.track

    def team(self, player):
        teams = self.rules.teams
        return [p for p in range(self.rules.players) if p == player or (teams and p % teams == player % teams)]

    def owner(self, marbles, player):
        for step in range(self.rules.players):
            other = (player + step) % self.rules.players
            if other in self.team(player) and not all(self.at_home(hole) for hole in marbles[other]):
                return other
        return player

    def winners(self, marbles):
        for player in range(self.rules.players):
            if all(self.at_home(hole) for member in self.team(player) for hole in marbles[member]):
                return tuple(self.team(player))
        return ()

    def walks(self, source, roll):
        """Every (route, path), found one step at a time."""
        if source == 0:
            return [(0, [1])] if roll in (1, 6) else []
        if source == self.center:
            exits = self.stars if self.rules.center_exit == "any" else self.stars[-1:]
            return [((star - 6) // 14, [star]) for star in exits if roll == 1]
        walks = [(0, [])]
        for count in range(1, roll + 1):
            longer = []
            for hops, path in walks:
                here = path[-1] if path else source
                may_hop = self.rules.shortcuts and hops == len(path) and here in self.stars[:-1]
                must_hop = may_hop and hops > 0 and self.rules.star_exit == "home"
                if may_hop:
                    longer.append((hops + 1, [*path, here + 14]))
                if here < self.track + 3 and not must_hop:
                    longer.append((hops, [*path, here + 1]))
                if self.rules.shortcuts and count == roll and here in self.stars and hops == 0:
                    longer.append((self.rules.arms, [*path, self.center]))
            walks = longer
        return walks

    def moves(self, marbles, player, roll):
        """{(action, owner, source, target, path, aggravates): the marbles afterwards}"""
        owner, found = self.owner(marbles, player), {}
        own = sorted(marbles[owner])
        for source in set(own):
            for route, path in self.walks(source, roll):
                if any(hole in own for hole in path):
                    continue
                after, victim = [list(holes) for holes in marbles], None
                for other, holes in enumerate(marbles):
                    for index, hole in enumerate(holes):
                        if other != owner and self.same_place(owner, path[-1], other, hole):
                            after[other][index], victim = 0, other
                if victim is not None and self.rules.safe_stars and path[-1] in self.stars:
                    continue
                after[owner][after[owner].index(source)] = path[-1]
                action = own.index(source) * (self.rules.arms + 1) + route
                found[action, owner, source, path[-1], tuple(path), victim] = [sorted(holes) for holes in after]
        return found

    def next_player(self, player, roll, moved):
        if roll == 6 and (moved or self.rules.unused_six_rolls_again):
            return player
        return (player + 1) % self.rules.players
