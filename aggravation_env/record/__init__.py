"""Game records: a readable text file of the rules, the players, and every roll and move."""

from .reading import read_record
from .turns import Record, Turn

__all__ = ["Record", "Turn", "read_record"]
