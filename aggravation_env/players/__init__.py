"""The players: what they are, the built-in ones, and how anything else is loaded as one."""
