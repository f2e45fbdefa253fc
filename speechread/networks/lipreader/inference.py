"""Running a trained lipreader on a clip of any length, without PyTorch."""

from itertools import pairwise

import numpy as np

from speechread.arrays import Arrays, Floats
from speechread.networks.lipreader.architecture import Architecture, apply_head, encode_images
from speechread.networks.lipreader.operations_numpy import NumpyOperations

# Each chunk is normalized by its own mean image, as a training window is, and memory use is bounded.
MAX_CHUNK_FRAMES, CONTEXT_FRAMES = 100, 12


class Lipreader:
    def __init__(self, architecture: Architecture, parameters: Arrays) -> None:
        self._architecture, self._operations = architecture, NumpyOperations(parameters)

    def compute_embeddings(self, images: Floats) -> tuple[Floats, Floats]:
        """Compute the early and late embeddings (T, C) of the center of `images` (T, side, side), from 0 to 255."""
        size, chunks = self._architecture.size, []
        center = slice(margin := (images.shape[1] - size) // 2, margin + size)
        edges = np.linspace(0, len(images), 1 + -(-len(images) // MAX_CHUNK_FRAMES)).astype(int)
        for start, end in pairwise(edges.tolist()):
            first = max(start - CONTEXT_FRAMES, 0)
            inputs = images[None, first : end + CONTEXT_FRAMES, center, center].astype(np.float32) / 255
            embeddings = encode_images(self._operations, self._architecture, inputs)
            chunks.append([embedding[0, start - first : end - first] for embedding in embeddings])
        early, late = map(np.concatenate, zip(*chunks, strict=True))
        return early, late

    def compute_logits(self, images: Floats, pdf_count: int) -> Floats:
        """Compute the logits (OUTPUTS_PER_FRAME * T, pdf_count) of `images` (T, side, side), from 0 to 255."""
        logits: Floats = apply_head(self._operations, "states", self.compute_embeddings(images)[1][None], pdf_count)[0]
        return logits
