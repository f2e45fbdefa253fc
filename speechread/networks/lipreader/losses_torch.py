"""The lipreader's training objective."""

import torch
from torch.nn import functional

from speechread.networks.lipreader.architecture import Operations, apply_head
from speechread.networks.lipreader.batches import MAX_SEGMENTS, Targets
from speechread.networks.lipreader.settings import LipreaderTraining

PHONE_LOSS, AUDIO_LOSS = 0.3, 0.5  # weights for each of the two embeddings
MIN_SEGMENT_OUTPUTS = 3


class Objective:
    """Cross-entropy on states and on whole units, plus auxiliary losses that know no vocabulary."""

    def __init__(self, settings: LipreaderTraining, targets: Targets, device: torch.device) -> None:
        self._settings, self._phone_count = settings, targets.phone_count
        self._pdf_weights = torch.tensor(targets.pdf_weights, dtype=torch.float32, device=device)
        self._pdf_units = functional.one_hot(torch.tensor(targets.pdf_units, device=device).long()).float()

    def compute_loss(
        self, operations: Operations, embeddings: tuple[torch.Tensor, torch.Tensor], batch: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        """Compute the scalar loss of the early and late `embeddings` against the labels in `batch`."""
        weights, smoothing = self._pdf_weights[batch["states"]], self._settings.smoothing
        logits = apply_head(operations, "states", embeddings[1], len(self._pdf_weights))
        losses = _compute_cross_entropy(logits, batch["states"], smoothing)
        for depth, embedding in zip(("early", "late"), embeddings, strict=True):
            if "phones" in batch:
                phone_logits = apply_head(operations, f"{depth}_phones", embedding, self._phone_count)
                losses = losses + PHONE_LOSS * _compute_cross_entropy(phone_logits, batch["phones"], smoothing)
            if "audio" in batch:
                predicted = apply_head(operations, f"{depth}_audio", embedding, batch["audio"].shape[-1])
                losses = losses + AUDIO_LOSS * (predicted - batch["audio"]).square().mean(-1)
        unit_loss = compute_unit_loss(logits, batch["states"], batch["segments"], self._pdf_units, smoothing)
        return (losses * weights).mean() + self._settings.word_loss * unit_loss


def compute_unit_loss(
    logits: torch.Tensor, states: torch.Tensor, segments: torch.Tensor, pdf_units: torch.Tensor, smoothing: float
) -> torch.Tensor:
    """Compute the mean cross-entropy of the speech segments, from each one's mean log posterior of each unit.

    Confusions between units matter more than those between a unit's states, and short words as much as long ones.

    Args:
        logits: (B, T, P) by pdf.
        states: (B, T) the target pdf ids.
        segments: (B, T) each output's segment index, below MAX_SEGMENTS; a segment is a run of one unit.
        pdf_units: (P, U) one-hot; unit 0 is silence.
        smoothing: the label smoothing factor.
    """
    membership = (segments[:, None] == torch.arange(MAX_SEGMENTS, device=segments.device)[:, None]).float()
    lengths = membership.sum(-1)
    means = membership / lengths.clamp(min=1)[..., None]
    unit_logits, targets = means @ (logits.softmax(-1) @ pdf_units + 1e-9).log(), means @ pdf_units[states]
    weights = (1 - targets[..., 0]) * (lengths >= MIN_SEGMENT_OUTPUTS)
    return (_compute_cross_entropy(unit_logits, targets, smoothing) * weights).sum() / weights.sum().clamp(min=1)


def _compute_cross_entropy(logits: torch.Tensor, targets: torch.Tensor, smoothing: float) -> torch.Tensor:
    losses = functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(0, 1), reduction="none", label_smoothing=smoothing
    )
    return losses.view(logits.shape[:2])
