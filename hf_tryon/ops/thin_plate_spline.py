"""The thin-plate spline. Unlike SciPy's `RBFInterpolator`, it is evaluated on the tensors' device."""

import numpy as np
import torch
from torch import Tensor


def evaluate_thin_plate_spline(
    control_points: np.ndarray, values: np.ndarray, points: Tensor, smoothing: float = 10.0
) -> Tensor:
    """Fit a spline to `values` (N, C) at `control_points` (N, 2), and return its values (..., C) at `points` (..., 2).

    `smoothing` is the weight of the bending energy; 0 interpolates exactly. Only the small linear system is solved on
    the CPU, so the result stays on the device of `points`.
    """

    def evaluate_basis(positions: Tensor) -> Tensor:  # (2, M) to (N + 3, M)
        x, y = positions[:, None] - positions.new_tensor(control_points.T)[..., None]
        squared_distances = (x * x).addcmul_(y, y)
        radial = (squared_distances + 1e-9).log_().mul_(squared_distances).div_(2)
        return torch.cat([radial, torch.ones_like(positions[:1]), positions])

    basis = evaluate_basis(torch.tensor(control_points.T)).numpy().T
    system = np.vstack([basis, np.pad(basis[:, -3:].T, ((0, 0), (0, 3)))])
    system += np.diag([smoothing] * len(control_points) + [0] * 3)
    weights = np.linalg.solve(system, np.pad(values, ((0, 3), (0, 0))))
    result = points.new_tensor(weights.T) @ evaluate_basis(points.reshape(-1, 2).T.contiguous())
    return result.T.reshape(*points.shape[:-1], -1)
