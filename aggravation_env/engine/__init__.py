"""Every compiled function, and the records in which games are stored. Callers check all that they pass in."""
