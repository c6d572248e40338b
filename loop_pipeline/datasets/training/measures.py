"""Puts a model to the validation examples."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from trl.chat_template_utils import parse_response

from loop_pipeline.datasets.examples import Row, functions
from loop_pipeline.datasets.training.model import TrainableModel
from loop_pipeline.datasets.training.scores import Results
from loop_pipeline.runs.call_text import parse_call

_SLACK = 32  # tokens that a model may write beyond the length of the right answer


@torch.inference_mode()
def measure(model: TrainableModel, supervised: Sequence[Row], pairs: Sequence[Row], batch_size: int) -> Results:
    """Each line has a `task`. Where the right answer is words, the right tool is none."""
    model.network.eval()
    tools, arguments = [], []
    for line, made in zip(supervised, _calls(model, supervised, batch_size), strict=True):
        wanted = functions(line["completion"][0])
        tools.append((line["task"], sorted(call["name"] for call in made) == sorted(call["name"] for call in wanted)))
        if wanted:
            same = all(made.count(call) == wanted.count(call) for call in made + wanted)
            arguments.append((line["task"], same))
    preferences = [(pair["task"], _fit(model, pair, "chosen") > _fit(model, pair, "rejected")) for pair in pairs]
    return {"right_tool": tools, "right_arguments": arguments, "preference_accuracy": preferences}


def _calls(model: TrainableModel, lines: Sequence[Row], batch_size: int) -> Iterator[list[Row]]:
    """What the model calls after each prompt, with greedy decoding."""
    tokenizer = model.tokenizer
    for start in range(0, len(lines), batch_size):
        batch = lines[start : start + batch_size]
        prompts = [model.tokens(line) for line in batch]
        room = max(len(model.tokens(line, line["completion"][0])) - len(model.tokens(line)) for line in batch) + _SLACK
        inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        written = model.network.generate(
            **inputs.to(model.network.device),
            max_new_tokens=room,
            do_sample=False,
            repetition_penalty=1.0,
            use_cache=True,
            pad_token_id=tokenizer.pad_token_id,
        )
        for line, prompt, ids in zip(batch, prompts, written[:, inputs["input_ids"].shape[1] :].tolist(), strict=True):
            yield _parse(tokenizer, ids, prompt, line["tools"] or None)


def _parse(tokenizer: Any, ids: list[int], prompt: list[int], tools: list[Row] | None) -> list[Row]:
    while len(ids) > 1 and ids[-1] == tokenizer.pad_token_id and ids[-2] in tokenizer.all_special_ids:
        ids.pop()  # padding, behind the token that ended the answer
    if tokenizer.response_template and (calls := functions(parse_response(tokenizer, ids, prompt, tools))):
        return [{"name": call["name"], "arguments": call["arguments"]} for call in calls]
    return calls_in(tokenizer.decode(ids, skip_special_tokens=True))


def calls_in(text: str) -> list[Row]:
    """Calls written as JSON objects anywhere in a text, so that no model loses for leaving out its template's tags."""
    calls, end = [], 0
    for brace in re.finditer(r"\{", text):
        if brace.start() >= end:
            with suppress(ValueError):
                stop = json.JSONDecoder().raw_decode(text, brace.start())[1]
                if call := parse_call(text[brace.start() : stop]):
                    calls.append({"name": call.name, "arguments": call.arguments})
                    end = stop
    return calls


def _fit(model: TrainableModel, pair: Row, side: str) -> float:
    """The mean log-probability of an answer's tokens. A sum would favour the shorter answer."""
    ids, start = model.answered(pair, pair[side][0])
    length = len(ids) - start
    tokens = torch.tensor([ids], device=model.network.device)
    logits = model.network(input_ids=tokens[:, :-1], logits_to_keep=length, use_cache=False).logits[0, -length:]
    return -float(torch.nn.functional.cross_entropy(logits.float(), tokens[0, -length:]))
