"""Every compiled function, and the records in which games are stored. Callers check all that they pass in.

How one marble moves, stars and center included, is plain Python in `../board.py`. Here, each module imports only
those above it:

- `numba_private`, `jit`, `intrinsics`: how functions are compiled and cached, and vector instructions
- `layout`, `tables`: the record of a game, and the board's paths as lookup tables
- `dice`, `moves`: chance, and the rules that need several marbles: blocking, hits, turns and winning
- `positions`, `loop`: the kernels of `States`, and the one loop that plays rolls
- `features/`: what observations and scripted players are made of
- `networks/`, `rewards`, `scripted`, `solver`: trained layers, the reward, the scripted players, value iteration
- `games`, `episodes`: the kernels of `Game`, `GameBatch`, `play_games` and the environments
"""
