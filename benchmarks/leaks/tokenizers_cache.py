# Needs: tokenizers==0.20.3
# Report: https://github.com/huggingface/tokenizers/issues/1539
# Right: BPE's word cache (native) keeps up to 10,000 texts of any length, each with its symbols; without a pre-tokenizer, a whole document is one word
# Function: BPE::tokenize_with_cache BPE::merge_word Cache::set
# Fixed: tokenizers==0.21.0
import time

from tokenizers import Tokenizer
from tokenizers.models import BPE

PIECES = [*"row 0123456789", "ro", "row"]
TOKENIZER = Tokenizer(BPE({piece: k for k, piece in enumerate(PIECES)}, [("r", "o"), ("ro", "w")]))


def document(n):
    return " ".join(f"row {n + k}" for k in range(600))


def count(text):
    return len(TOKENIZER.encode(text))


n, end = 0, time.process_time() + 4
while time.process_time() < end:
    n += 1
    count(document(n))
