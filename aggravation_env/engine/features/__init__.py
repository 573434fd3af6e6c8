"""What the observations and the scripted players are made of."""
