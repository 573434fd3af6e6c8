"""Search PPO's settings with Optuna, in one process. Trials that fall behind are pruned through `train`'s callback.

Usage: python examples/optuna_search.py [TRIALS [STEPS]]. It needs `pip install optuna`.
"""

import sys
import tempfile

import optuna

from aggravation_agents import evaluate, train

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 12
STEPS = int(sys.argv[2]) if sys.argv[2:] else 300_000

players = {}


def objective(trial: optuna.Trial) -> float:
    settings = {
        "steps": STEPS,
        "ppo.learning_rate": trial.suggest_float("learning_rate", 1e-5, 3e-2, log=True),
        "ppo.entropy": trial.suggest_float("entropy", 1e-3, 0.3, log=True),
        "ppo.final_learning_rate": 0,
        "ppo.games": 256,
        "ppo.rollout": 8,
        "evaluation": {"checkpoints": 4, "games": 1000, "final_games": 1000, "report": "expert"},
    }

    def go_on(progress) -> bool:
        trial.report(progress.metrics["win_rate"], progress.steps)
        return not trial.should_prune()

    # Give `out` a lasting folder to keep the runs. A pruned one can be resumed.
    with tempfile.TemporaryDirectory() as folder:
        run = train("two-player", settings=settings, out=folder, callback=go_on)
    if not run.finished:
        raise optuna.TrialPruned
    players[trial.number] = run.player()
    return run.report["results"][0]["adjusted_win_rate"]


# Every trial has the same untrained network at step 0, so pruning begins after it.
pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=1)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner)
study.optimize(objective, n_trials=TRIALS)

pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
print(f"Pruned {len(pruned)} of {TRIALS} trials. The best has {study.best_params}.")
# The search chose by the report's dice, so the figure to quote comes from others.
result = evaluate(players[study.best_trial.number], "expert", games=2000, seed=2026, luck=None)
low, high = result.interval
print(f"Against expert: {result.games:,} games, {result.win_rate:.1%} ({low:.1%} to {high:.1%})")
