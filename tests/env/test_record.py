import pytest

from aggravation_env import PASS, IllegalMoveError, Record, Rules, observe, read_record
from support import damaged_copies, recorded_game

TEXT = str(recorded_game())
LINES = TEXT.splitlines()


def read(tmp_path, content):
    path = tmp_path / "partie n° 1.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_record(path)


@pytest.mark.parametrize(
    "rules", [Rules(players=2), Rules(players=6, teams=3, safe_stars=True, star_exit="home")], ids=repr
)
def test_a_record_comes_back_whole(tmp_path, rules):
    names = ['a "b"  c\n0 rolls 1: pass', "<b>é\u2028</b>", *"cdef"][: rules.players]
    record = recorded_game(rules, 1, names)
    record.save(tmp_path / "game.txt")
    assert read_record(tmp_path / "game.txt") == record
    assert record.final_position().winners
    with pytest.raises(FileExistsError):
        record.save(tmp_path / "game.txt")


def test_a_record_yields_training_data(tmp_path):
    record = read(tmp_path, TEXT)
    data = [(observe(game, "holes"), move) for game, move in list(record.positions()) if move]
    assert len(data) == sum(turn.move is not None for turn in record.turns) > 20
    assert all(move.source in holes[:4] for holes, move in data)


def test_an_unfinished_game(tmp_path):
    whole = recorded_game()
    for count in (0, 10):
        part = Record(whole.rules, whole.players, whole.turns[:count])
        assert read(tmp_path, str(part)) == part


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "  \n\n# a note\n"),
        TEXT.replace(" ", "\t "),
        TEXT.upper().replace("RACER", "racer"),
        TEXT.replace('"', "").rstrip(),
        TEXT.replace("\n", ' # a "note", # and more\n'),
        TEXT.replace("\n", "#note\n"),
        TEXT.replace('"', "").replace("\n", "\t# a note\n"),
        TEXT.replace(LINES[1], "rules: players = 2, marbles=4,shortcuts=true ,"),
    ],
    ids=range(10),
)
def test_records_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == recorded_game()


@pytest.mark.parametrize(
    ("line", "text", "words"),
    [
        (1, "aggravation record 2", "line 1.*upgrade"),
        (1, "[Event]", "not a game record"),
        (2, "rules: playres=2", "line 2.*Did you mean 'players'"),
        (2, "rules: self=2", "line 2.*Unknown option 'self'"),
        (4, "player 3: x", "line 4.*player 1"),
        (5, "0 rolls 6: pass", "line 5.*0 to 1"),
        (5, "0 rolls 6: 0 to 6", "line 5.*not legal"),
        (5, "0 rolls 6: 0 to 1 hits 1", "line 5.*does not hit"),
        (5, "0 rolls 7: pass", "line 5.*roll"),
        (6, f"{1 - int(LINES[5][0])}{LINES[5][1:]}", "line 6.*turn of player"),
        (len(LINES), "winners: 0 1", "the winners are"),
        (len(LINES), "", "cut off"),
        (20, "winners: 0", "line 20.*nobody has won"),
    ],
)
def test_the_first_wrong_line_is_named(tmp_path, line, text, words):
    with pytest.raises(ValueError, match=words):
        read(tmp_path, "\n".join([*LINES[: line - 1], text, *LINES[line:]]))


def test_a_record_that_is_cut_anywhere_is_refused(tmp_path):
    for length in range(30, len(TEXT) - 1, 7):
        with pytest.raises(ValueError, match="cut off"):
            read(tmp_path, TEXT[:length])


def test_too_large_a_record(tmp_path):
    with pytest.raises(ValueError, match="4 MB"):
        read(tmp_path, TEXT + "#" * (5 << 20))


def test_fuzzed_records_are_refused_or_legal(tmp_path):
    refused = 0
    for content in damaged_copies(TEXT.encode(), 1000, seed=0):
        try:
            record = read(tmp_path, content)
        except ValueError as error:
            assert "partie n° 1.txt" in str(error)
            refused += 1
        else:
            assert read(tmp_path, str(record)) == record
    assert refused > 800


def test_a_record_from_numbers():
    record = recorded_game()
    rolls, actions = zip(*((turn.roll, turn.move.action if turn.move else PASS) for turn in record.turns), strict=True)
    assert Record.from_actions(record.rules, record.players, record.turns[0].player, rolls, actions) == record
    with pytest.raises(IllegalMoveError, match="for roll 0"):
        Record.from_actions(record.rules, record.players, 0, [6], [PASS])


def test_a_name_may_hold_the_sign_of_a_comment(tmp_path):
    record = recorded_game(names=['a "# b" #2', "agent#2"])
    assert read(tmp_path, str(record).replace('"agent#2"', "agent#2").replace("\n", " # note\n")) == record
