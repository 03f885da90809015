"""`apply_chat_template`, row by row. It only counts tokens."""

import json
import sys

from transformers import AutoTokenizer

source, _, name = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
with open(source, encoding="utf-8") as file:
    chats = (json.loads(line)["messages"] for line in file)
    print(sum(len(tokenizer.apply_chat_template(own, return_dict=False)) for own in chats))
