"""The examples that are written on the public API learn or search well, even in a short run."""

import re

import pytest

from aggravation_agents import grade
from aggravation_env import text
from support import run_example

# Each example's argument, and a floor for the low end of its interval, in percent. Random play wins about 7% against
# expert. A floor is well under what the short run reaches, and well over what it does untrained or with a sign flipped.
SHORT_RUNS = {
    "afterstate_td": (150_000, 45),
    "mcts": (40, 30),
    "jax_search": (100, 35),
    "self_play_ppo": (512, 42),
    "imitate_champion": (10_000, 45),
}
LINE = re.compile(r"Against expert: [\d,]+ games, ([\d.]+)% \(([\d.]+)% to ([\d.]+)%\)\n")


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_a_short_run_is_far_better_than_chance(name):
    work, floor = SHORT_RUNS[name]
    printed, _ = run_example(name, work)
    line = LINE.fullmatch(printed)
    assert line, printed
    win_rate, low, high = map(float, line.groups())
    assert floor < low <= win_rate <= high


def test_alphazero_comes_near_perfect_play_with_one_marble():
    printed, found = run_example("alphazero", 200_000, 1)
    assert found["exact"].mean_regret < 0.004 and f"{found['exact'].win_rate:.2%}" in printed
    assert found["run"].metrics[0]["high"] < found["run"].metrics[-1]["low"]


def test_the_optuna_search_prunes_trials_and_finds_a_good_one():
    printed, search = run_example("optuna_search", 5, 16384)
    assert any(max(trial.intermediate_values) < 16384 for trial in search["pruned"])
    assert float(LINE.search(printed)[2]) > 25


def test_the_language_model_example_runs_a_real_model_of_transformers(tmp_path):
    """A tiny one that is made here, so that nothing is downloaded."""
    import tokenizers
    import torch
    import transformers

    if not transformers.is_torch_available():
        pytest.skip("this transformers needs a later torch")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "<end>": 1, "1": 2, "2": 3}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", chat_template=template)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=4, eos_token_id=1, **sizes))
    # After an unknown word it writes "2", and after that it ends.
    for weights in model.model.layers.parameters():
        weights.data.zero_()
    model.model.embed_tokens.weight.data = torch.eye(4, 8)
    model.lm_head.weight.data = torch.eye(8)[[7, 3, 7, 0]]
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path)
    printed, found = run_example("language_model", 25, tmp_path)
    second = grade(text.TextPlayer(lambda prompts: ["2"] * len(prompts), shuffle=True), found["RULES"], 25)
    assert printed.count(f"a mean regret of {second.mean_regret:.2%}") == printed.count("0 of 25 replies") == 2
