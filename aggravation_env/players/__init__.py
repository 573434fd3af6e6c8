"""The Player protocol and the players that the core knows by name."""
