"""Grade a small language model. Usage: python examples/language_model.py [POSITIONS] [MODEL]

MODEL is a chat model's name on the Hugging Face Hub, or its folder. By default SmolLM2-135M-Instruct is downloaded,
which takes 270 MB. It is graded twice: on replies that it writes freely, and on replies that are begun for it.
"""

import functools
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from aggravation_agents import grade
from aggravation_env import Rules, text

RULES = Rules(players=2, marbles=2)  # the solved game, in which every move's cost is exact
POSITIONS = int(sys.argv[1]) if sys.argv[1:] else 200
MODEL = sys.argv[2] if sys.argv[2:] else "HuggingFaceTB/SmolLM2-135M-Instruct"

tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(MODEL, use_safetensors=True)
model = model.cuda() if torch.cuda.is_available() else model.float()


def ask(prompts, beginning, tokens):
    """The model's reply to each prompt: `beginning`, and at most so many `tokens` of its own."""
    system = {"role": "system", "content": text.rules_text(RULES)}
    chats = [[system, {"role": "user", "content": prompt}] for prompt in prompts]
    begun = [
        tokenizer.apply_chat_template(one, tokenize=False, add_generation_prompt=True) + beginning for one in chats
    ]
    inputs = tokenizer(begun, return_tensors="pt", padding=True, add_special_tokens=False, return_token_type_ids=False)
    written = model.generate(
        **inputs.to(model.device), max_new_tokens=tokens, do_sample=False, pad_token_id=tokenizer.pad_token_id
    )
    replies = tokenizer.batch_decode(written[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return [beginning + reply for reply in replies]


for name, beginning, tokens in ("Free replies", "", 100), ("Replies begun with 'Answer:'", "Answer:", 3):
    asker = functools.partial(ask, beginning=beginning, tokens=tokens)
    result = grade(text.TextPlayer(asker, shuffle=True, batch_size=20), RULES, POSITIONS, progress=True)
    low, high = result.interval
    print(f"{name}: a mean regret of {result.mean_regret:.2%} ({low:.2%} to {high:.2%}).", *result.settings["notes"])
print(
    f"Random moves have {result.random_regret:.2%} in these {result.positions:,} positions, judged by {result.judge}."
)
