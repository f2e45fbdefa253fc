"""A GMM-HMM: its topology, self-loop probabilities and emission pdfs."""

from dataclasses import dataclass

import numpy as np

from speechread.arrays import Arrays, Floats, Ints, Mask
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.topology import Topology
from speechread.interpolation import compute_with_stride

# In nats, relative to silence. The small penalty prevents word insertions in invalid frames.
INVALID_FRAME_SPEECH_SCORE = -0.1


def mask_invalid_frames(log_likelihoods: Floats, valid: Mask, pdf_ids: Ints, topology: Topology) -> Floats:
    """Overwrite the `log_likelihoods` (T, U) of `pdf_ids` (U,) with uninformative values where `valid` (T,) is
    false.
    """
    if not valid.all():
        log_likelihoods[~valid] = np.where(topology.is_silence_pdf[pdf_ids], 0, INVALID_FRAME_SPEECH_SCORE)
    return log_likelihoods


@dataclass(frozen=True)
class Hmm:
    topology: Topology
    self_loop_probs: Floats  # (S,) by HMM state
    gmms: DiagGmmSet

    def compute_log_likelihoods(self, frames: Floats, valid: Mask, pdf_ids: Ints, stride: int = 1) -> Floats:
        """Compute the log likelihoods (T, U) of `frames` (T, D) under `pdf_ids` (U,), masked by `valid` (T,).

        One of every `stride` frames is scored, and the others are interpolated.
        """
        scores = compute_with_stride(
            lambda rows: self.gmms.compute_log_likelihoods(frames[rows], pdf_ids), len(frames), stride
        )
        return mask_invalid_frames(scores, valid, pdf_ids, self.topology)

    def to_arrays(self) -> Arrays:
        """Serialize the parameters under the keys of the model format."""
        gmms = self.gmms
        return {"stay": self.self_loop_probs, "weights": gmms.weights, "means": gmms.means, "variances": gmms.variances}

    @classmethod
    def from_arrays(cls, topology: Topology, arrays: Arrays) -> Hmm:
        """Deserialize the `arrays` of `to_arrays`, and validate their shapes against `topology`."""
        topology.check_row_counts(arrays)
        return cls(topology, arrays["stay"], DiagGmmSet(arrays["weights"], arrays["means"], arrays["variances"]))
