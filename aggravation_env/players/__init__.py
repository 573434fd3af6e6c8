"""The players: what they are, the built-in ones, and the one resolver that turns anything into one."""
