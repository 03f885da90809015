"""Models that a test makes or trains in seconds, and the drawn shapes that two of them learn."""

import io
from itertools import product

import pytest
import torch
import transformers as hf
from lakesieve import InputError
from lakesieve.models.neural import Model
from PIL import Image, ImageDraw
from tokenizers import Tokenizer, models, pre_tokenizers, processors

COLOURS, SHAPES = ("red", "green", "blue"), ("circle", "square")
KINDS = [*product(COLOURS, SHAPES)]
WORDS = ["[PAD]", "[BOS]", "[UNK]", "[EOS]", "a", *COLOURS, *SHAPES]
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
TEXT = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 48}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 3}
VISION = SIZES | {"image_size": 32, "patch_size": 16, "initializer_range": 0.02}


def from_hub(name):
    try:
        Model.located(name)
    except InputError:
        pytest.skip(f"{name} cannot be downloaded")
    return name


def drawn(colour, shape, size=32, shift=0):
    image = Image.new("RGB", (32, 32), "white")
    box = (4 + shift, 4, 26 + shift, 26)
    getattr(ImageDraw.Draw(image), "ellipse" if shape == "circle" else "rectangle")(
        box, fill=colour
    )
    return image.resize((size, size), Image.Resampling.NEAREST)


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def tokenizer():
    own = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    own.pre_tokenizer = pre_tokenizers.Whitespace()
    ends = [("[BOS]", 1), ("[EOS]", 3)]
    own.post_processor = processors.TemplateProcessing(
        "[BOS] $A [EOS]", "[BOS] $A [EOS] $B [EOS]", ends
    )
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "bos", "eos", "unk")}
    return hf.PreTrainedTokenizerFast(tokenizer_object=own, **names)


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def trained(folder, network, processor, loss):
    pixels = processor(images=[drawn(*kind) for kind in KINDS], return_tensors="pt")["pixel_values"]
    ids = tokenizer()([f"a {colour} {shape}" for colour, shape in KINDS], return_tensors="pt")[
        "input_ids"
    ]
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(150):
        optimiser.zero_grad()
        loss(network, pixels, ids).backward()
        optimiser.step()
    return saved(folder, network, processor, tokenizer())


def clip(folder):
    torch.manual_seed(0)
    network = hf.CLIPModel(hf.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=16))
    processor = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)

    def loss(own, pixels, ids):
        found = own(input_ids=ids, pixel_values=pixels)
        return ((found.image_embeds @ found.text_embeds.T - torch.eye(len(KINDS))) ** 2).sum()

    return trained(folder, network, processor, loss)


def captioner(folder):
    torch.manual_seed(0)
    text = TEXT | {"sep_token_id": 3, "encoder_hidden_size": 32}
    network = hf.BlipForConditionalGeneration(hf.BlipConfig(text_config=text, vision_config=VISION))
    processor = hf.BlipImageProcessorPil(size={"height": 32, "width": 32})
    return trained(
        folder, network, processor, lambda own, pixels, ids: own(pixels, ids, labels=ids).loss
    )


def classifier(folder, *labels):
    torch.manual_seed(0)
    config = hf.BertConfig(**TEXT, id2label=dict(enumerate(labels)), initializer_range=0.5)
    return saved(folder, hf.BertForSequenceClassification(config), tokenizer())
