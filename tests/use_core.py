"""Use all three environments and the champion with torch out of reach. The install checks run this."""

import sys

sys.modules["torch"] = None

import gymnasium

import aggravation_env
from aggravation_agents import evaluate

aec = aggravation_env.aggravation_v0.env(render_mode="rgb_array")
aec.reset(seed=0)
aec.step(aec.last()[0]["action_mask"].argmax())
assert aec.render().any()
for env in (
    gymnasium.make("Aggravation-v1", opponents="champion"),
    gymnasium.make_vec("Aggravation-v1", 4, opponents="champion"),
):
    info = env.reset(seed=0)[1]
    for _ in range(5):
        info = env.step(info["action_mask"].argmax(-1))[4]
    assert info["action_mask"].any()
assert evaluate("champion", "random", games=100, luck=None).win_rate > 0.7
print(aggravation_env.__file__)
