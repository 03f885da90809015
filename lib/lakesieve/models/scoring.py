"""Numbers for texts: a causal model's perplexity, and a sequence classifier's score."""

from typing import Any

import numpy as np

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.models import neural
from lakesieve.models.neural import Model
from lakesieve.records import json_text


def _causal(folder: str) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM

    return neural.tokenizer_of(folder), neural.with_head(AutoModelForCausalLM, folder)


def perplexities(model: Model, most_tokens: int, texts: list[str]) -> tuple[Array, None]:
    """Of each text's start, with the number of tokens that were predicted."""
    import torch

    found = np.zeros((len(texts), 2), np.float32)
    with model.using(_causal) as (tokenizer, network):
        length = neural.longest(tokenizer, network, most_tokens)
        encoded = tokenizer(
            [text[: 20 * length] for text in texts], truncation=True, max_length=length
        )
        for places, inputs in neural.batches(encoded, tokenizer, ["input_ids"]):
            logits, counted = (
                network(**inputs, use_cache=False).logits,
                inputs["attention_mask"][:, 1:],
            )
            for place, own, ids, size in zip(
                places, logits, inputs["input_ids"], counted.sum(dim=1).tolist(), strict=True
            ):
                loss = (
                    torch.nn.functional.cross_entropy(own[:size], ids[1 : size + 1]) if size else 0
                )
                found[place] = np.exp(float(loss)), size
    return found, None


def _classifier(folder: str) -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification

    tokenizer, network = (
        neural.tokenizer_of(folder),
        neural.with_head(AutoModelForSequenceClassification, folder),
    )
    # A decoder finds its last token by the padding after it.
    if network.config.pad_token_id is None:
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        network.config.pad_token_id = tokenizer.pad_token_id
    return tokenizer, network


def scores(model: Model, label: str | None, chats: list[str]) -> tuple[Array, None]:
    """Each chat is the JSON of its prompt and its answer. A model with one output gives a reward.
    Any other gives the label's probability, in the piece of the text where that is highest."""
    with model.using(_classifier) as (tokenizer, network):
        pairs, config = [*map(json_text.loads, chats)], network.config
        is_reward = config.num_labels == 1
        place = 0 if is_reward else _place_of(label, config.id2label, model.name)
        if is_reward:
            length = neural.longest(tokenizer, network, 8 * neural.LONGEST)
            encoded, owners = _for_reward(tokenizer, pairs, length), np.arange(len(pairs))
        else:
            texts = ["\n".join(filter(None, own)) for own in pairs]
            encoded, owners = neural.in_pieces(tokenizer, texts, neural.longest(tokenizer, network))
        found = np.full(len(pairs), -np.inf, np.float32)
        for places, inputs in neural.batches(encoded, tokenizer):
            logits = network(**inputs).logits.float()
            is_multiple = config.problem_type == "multi_label_classification"
            own = (
                logits if is_reward else logits.sigmoid() if is_multiple else logits.softmax(dim=1)
            )
            np.maximum.at(found, owners[places], own[:, place].cpu().numpy())
    return found[:, None], None


def _for_reward(tokenizer: Any, pairs: list[list[str | None]], length: int) -> dict[str, list[Any]]:
    """By the model's chat template, or else as a pair of texts."""
    each = []
    for prompt, answer in pairs:
        if tokenizer.chat_template and answer:
            chat = [
                {"role": "user", "content": prompt or ""},
                {"role": "assistant", "content": answer},
            ]
            ids = tokenizer.apply_chat_template(chat, return_dict=False)
            each.append({"input_ids": ids[-length:]})
        else:
            each.append(tokenizer(prompt or "", answer, truncation=True, max_length=length))
    return {
        name: [own[name] for own in each] for name in each[0] if all(name in own for own in each)
    }


def _place_of(label: str | None, labels: dict[int, str], name: str) -> int:
    found = [at for at, own in labels.items() if own.casefold() == (label or "").casefold()]
    if not found:
        raise InputError(
            f"give the score from {name} a `label`: one of {', '.join(labels.values())}"
        )
    return int(found[0])
