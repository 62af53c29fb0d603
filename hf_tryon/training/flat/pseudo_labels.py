"""Garment masks for snapshots, which have none.

Most snapshots have the garment in the middle and the floor in the corners. A linear probe on DINOv2 is fitted to that
prior and then to its own confident outputs. Color statistics and GrabCut find the edge.
"""

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hf_tryon.garment.flat.matting import compute_garment_log_odds
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.masks import select_largest_component

RIDGE_PENALTY = 0.05
PROBE_ITERATION_COUNT = 2
PROBE_MARGIN = 0.5  # the score beyond which a cell is a target of the next iteration
PROBE_GAIN = 4  # log odds per unit of score
PROBE_BIAS = -0.7  # in log odds; the probe overestimates the garment
SLEEVE_WEIGHT = 9
GRABCUT_SIZE = (160, 200)
EDGE_TOLERANCE_PX = 6
GARMENT_FRACTION_RANGE = (0.03, 0.97)  # GrabCut needs pixels of both classes
SURE_GARMENT_LOG_ODDS = 2.5
SURE_BACKGROUND_LOG_ODDS = -1
SURE_PROBABILITY = 0.92


def estimate_garment_probabilities(features: Tensor, is_sleeve: Tensor) -> np.ndarray:
    """Return the probability (N, rows, columns) that each cell shows the garment.

    Args:
        features: (N, rows, columns, C), of all snapshots.
        is_sleeve: (N, rows, columns), from keypoints. Sleeves lie near the corners, where the prior expects floor.
    """
    features = torch.cat([features, torch.ones_like(features[..., :1])], -1)
    targets = torch.zeros(features.shape[:3])
    targets[:, 7:-7, 6:-6] = 1
    targets[:, :2, :3] = targets[:, :2, -3:] = targets[:, -1, :2] = targets[:, -1, -2:] = -1
    for _ in range(PROBE_ITERATION_COUNT):
        targets[is_sleeve] = 1
        weighted = (features * (targets.abs() + SLEEVE_WEIGHT * is_sleeve)[..., None]).flatten(0, 2)
        system = weighted.T @ features.flatten(0, 2)
        system += RIDGE_PENALTY * weighted[:, -1].sum() * torch.eye(len(system))
        scores = features @ torch.linalg.solve(system, weighted.T @ targets.flatten())
        targets = scores.sign() * (scores.abs() > PROBE_MARGIN)
    return (PROBE_GAIN * scores.masked_fill(is_sleeve, 1)).sigmoid().numpy()


def segment_garment(image: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the boolean mask, of `GRABCUT_SIZE`, of the garment in the uint8 `image`."""
    image = cv2.resize(image, GRABCUT_SIZE, interpolation=cv2.INTER_AREA)
    probabilities = cv2.resize(probabilities, GRABCUT_SIZE)
    prior = torch.from_numpy(probabilities)[None].logit(0.03) + PROBE_BIAS
    log_odds = compute_garment_log_odds(to_tensor(image), prior, EDGE_TOLERANCE_PX)[0].numpy()
    if not GARMENT_FRACTION_RANGE[0] < (log_odds > 0).mean() < GARMENT_FRACTION_RANGE[1]:
        return log_odds > 0
    is_sure = probabilities > SURE_PROBABILITY
    trimap = np.where(log_odds > 0, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    trimap[ndimage.binary_erosion(log_odds > SURE_GARMENT_LOG_ODDS, iterations=2)] = cv2.GC_FGD
    trimap[ndimage.binary_erosion((log_odds < SURE_BACKGROUND_LOG_ODDS) & ~is_sure)] = cv2.GC_BGD
    cv2.setRNGSeed(0)
    cv2.grabCut(image, trimap, (0, 0, 1, 1), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    mask = select_largest_component(np.isin(trimap, (cv2.GC_FGD, cv2.GC_PR_FGD)))
    return mask | (ndimage.binary_fill_holes(mask) & is_sure)
