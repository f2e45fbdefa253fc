"""The Muon optimizer (Jordan et al., 2024) for hidden matrices, with AdamW for the other parameters.

torch.optim.Muon always computes in bfloat16, which most CPUs emulate slowly, and cannot be part of a CUDA graph.
"""

from collections import defaultdict

import torch

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
UPDATE_RMS = 0.2  # about AdamW's, so that both take one learning rate
ADAM_LAYERS = ("head/", "stage0/down/")  # the output and input layers


class MuonOptimizer:
    def __init__(self, parameters: dict[str, torch.Tensor], weight_decay: float) -> None:
        self._trained = {name: tensor for name, tensor in parameters.items() if tensor.requires_grad}
        self._weight_decay = weight_decay
        self._matrices: dict[torch.Size, list[torch.Tensor]] = defaultdict(list)  # equal shapes are updated together
        others: list[torch.Tensor] = []
        for name, tensor in self._trained.items():
            is_hidden_matrix = name.endswith("/matrix") and not name.startswith(ADAM_LAYERS)
            (self._matrices[tensor.shape] if is_hidden_matrix else others).append(tensor)
        self._momenta = [torch.zeros_like(torch.stack(group)) for group in self._matrices.values()]
        self.learning_rate = torch.zeros((), device=others[0].device)  # a tensor, so that a CUDA graph sees changes
        groups = [
            {"params": [tensor for tensor in others if tensor.ndim > 1], "weight_decay": weight_decay},
            {"params": [tensor for tensor in others if tensor.ndim == 1], "weight_decay": 0},
        ]
        is_cuda = self.learning_rate.is_cuda
        self._adam = torch.optim.AdamW(groups, self.learning_rate, (0.9, 0.99), fused=True, capturable=is_cuda)

    def list_state_tensors(self) -> list[torch.Tensor]:
        """List the moments and step counts, in a fixed order. AdamW's exist only after the first update."""
        return [*self._momenta, *(tensor for state in self._adam.state.values() for tensor in state.values())]

    def update_parameters(self) -> None:
        """Apply the parameters' gradients, and clear them."""
        self._adam.step()
        with torch.no_grad():
            for (shape, group), momentum in zip(self._matrices.items(), self._momenta, strict=True):
                # With no auxiliary loss, the early embedding has no gradient.
                gradients = torch.stack([torch.zeros_like(x) if x.grad is None else x.grad for x in group])
                directions = orthogonalize_matrices(gradients.lerp(momentum.lerp_(gradients, 1 - MOMENTUM), MOMENTUM))
                updates = UPDATE_RMS * max(shape) ** 0.5 * directions + self._weight_decay * torch.stack(group)
                for matrix, update in zip(group, self.learning_rate * updates, strict=True):
                    matrix.sub_(update)
        for tensor in self._trained.values():
            tensor.grad = None


def orthogonalize_matrices(matrices: torch.Tensor) -> torch.Tensor:
    """Move the singular values of `matrices` (N, rows, columns) to about 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    result = result.bfloat16() if result.is_cuda else result
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result.float()
