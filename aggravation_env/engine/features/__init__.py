"""What the observations and the scripted players are made of. Nothing here knows of networks."""
