"""The Muon optimizer (Jordan et al., 2024) for convolution kernels. `torch.optim.Muon` accepts only matrices."""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
NEWTON_SCHULZ_STEP_COUNT = 5
UPDATE_RMS = 0.2  # that of AdamW, so that both take the same learning rate


class MuonAdamW(torch.optim.AdamW):
    """Updates the first parameter group with orthogonalized Nesterov momentum, and the others as AdamW does."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
            self.state[parameter].setdefault("step", torch.zeros(()))  # AdamW reads it from each loaded state
            update = parameter.grad.lerp(momentum.lerp_(parameter.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            update = _orthogonalize_matrix(update) * (UPDATE_RMS * max(update.shape) ** 0.5)
            parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view_as(parameter), alpha=group["lr"])
            parameter.grad = None
        return super().step(closure)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T.contiguous()
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEP_COUNT):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
