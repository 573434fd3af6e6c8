"""The rules, told to a person who is about to play."""

from __future__ import annotations

from aggravation_env import Rules


def goal(rules: Rules) -> str:
    marbles = "all your team's marbles" if rules.teams else "all your marbles" if rules.marbles > 1 else "your marble"
    return f"Be the first to bring {marbles} from Base, clockwise round the board, into Home."


def how_to_play(rules: Rules) -> dict[str, str]:
    """A few sentences under each heading. Only what holds under these rules is said."""
    six = "even if it could not be used" if rules.unused_six_rolls_again else "but only if it moved a marble"
    told = {
        "A turn": f"Roll the die and move one marble that many holes. If you can move, you must. A 6 gives another "
        f"roll, {six}.",
        "Base and Start": "Marbles wait in Base, the pad in your colour. A 1 or a 6 puts one on Start, the track hole "
        "in your colour.",
        "Home": "Home is the row of four holes in your colour. A marble turns into it just before it would reach "
        "Start again. It cannot go past the end, so the roll must fit.",
        "Hitting": "Land on a marble of another colour, and it goes back to its Base: you aggravate it. You may jump "
        "other colours, but never pass or land on your own. Marbles in Base and Home are safe.",
    }
    if rules.shortcuts:
        leave = "may leave at any star" if rules.star_exit == "any" else "must hop on to the last star before its Home"
        told["Stars"] = (
            f"A marble that begins its move on a star may hop clockwise from star to star, one count for each hop. It "
            f"{leave}, and spends the rest of the roll on the track. It never hops past its last star."
        )
        onto = "any star" if rules.center_exit == "any" else "the last star before its Home"
        told["The center"] = (
            f"The center is one step on from any star. A marble enters it by exact count, and not after a hop. It "
            f"leaves only with a 1, onto {onto}."
        )
    if rules.safe_stars:
        told["Safe stars"] = "A marble on a star cannot be landed on."
    if rules.teams:
        told["Teams"] = (
            "Partners can hit each other. Once all your marbles are Home, you use your turns to move a partner's."
        )
    return told
