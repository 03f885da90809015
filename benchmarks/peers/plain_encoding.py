"""sentence-transformers with its defaults. It only saves the vectors."""

import json
import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

source, out, name = sys.argv[1:]
texts = [json.loads(line)["text"] for line in Path(source).read_bytes().splitlines()]
Path(out).mkdir()
np.save(Path(out, "vectors.npy"), SentenceTransformer(name).encode(texts))
