"""FAISS, for the near-duplicates and for a large index."""

import sys
from typing import Any


def load_faiss() -> Any:
    """Only when it is needed, since on macOS its OpenMP and PyTorch's crash if both start threads."""
    import faiss

    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)
    return faiss
