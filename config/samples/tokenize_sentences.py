"""Writes the example's inputs, tokenized/N.npz for line N of sentences.txt, counted from 0.

The sentences were written by a language model to resemble what an embedding service receives.
They are not real traffic. Needs tokenizers<1.
"""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

HERE = Path(__file__).parent
FOLDER = HERE / "tokenized"
TOKENS = 64

tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
tokenizer.enable_truncation(TOKENS)  # unlike a slice, this keeps the closing [SEP]
tokenizer.enable_padding(length=TOKENS)
FOLDER.mkdir(exist_ok=True)
for number, sentence in enumerate((HERE / "sentences.txt").read_text("utf-8").splitlines()):
    encoded = tokenizer.encode(sentence)
    np.savez_compressed(
        FOLDER / f"{number}.npz",
        input_ids=np.array([encoded.ids], np.int64),
        attention_mask=np.array([encoded.attention_mask], np.int64),
        token_type_ids=np.array([encoded.type_ids], np.int64),
    )
