"""Writes the example's inputs, one file for each line of sentences.txt. Needs tokenizers<1."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

HERE = Path(__file__).parent
TOKENS = 64

tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
for number, sentence in enumerate((HERE / "sentences.txt").read_text().splitlines()):
    encoded = tokenizer.encode(sentence)
    length = sum(encoded.attention_mask)
    ids = np.zeros((1, TOKENS), np.int64)  # 0 is the padding token
    ids[0, :length] = encoded.ids[:length]
    np.savez_compressed(
        HERE / f"{number}.npz",
        input_ids=ids,
        attention_mask=(ids != 0).astype(np.int64),
        token_type_ids=np.zeros_like(ids),
    )
