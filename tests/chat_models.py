"""Small tokenizers with chat templates, and chats for them."""

import json
import random

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPECIAL = ["<s>", "</s>", "<|user|>", "<|assistant|>", "<|system|>", "<|tool|>"]
TURNS = "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}END{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
RIGHT = "{{ bos_token }}" + TURNS.replace("END", "{{ eos_token }}") + PROMPT
WORDS = (
    "the cat sat 12 345 on a mat , it's 猫 坐在 垫子上 。 \n \t é 🙂 x=1;".split(" ") + [" "] * 3
)


def prose(rng, most=40):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most))) + "."


def chats(count, seed=0):
    rng = random.Random(seed)
    roles = [
        ["system"] * rng.randint(0, 1) + ["user", "assistant"] * rng.randint(1, 3)
        for _ in range(count)
    ]
    return [{"messages": [{"role": r, "content": prose(rng)} for r in own]} for own in roles]


def model(folder, template=RIGHT, adds_bos=False, seed=0, style="bytes"):
    tokenizer, rng = Tokenizer(models.BPE()), random.Random(seed)
    tokenizer.pre_tokenizer = {
        "bytes": pre_tokenizers.ByteLevel(add_prefix_space=False),
        "pieces": pre_tokenizers.Metaspace(prepend_scheme="first", split=False),
    }[style]
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400 - 60 * seed,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([prose(rng) for _ in range(200)], trainer)
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 0)]
        )
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
