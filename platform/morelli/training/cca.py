"""Canonical correlation analysis of images and texts, solved exactly, as the weights of `Projections`."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from morelli.models.retrieval.heads import Projections

TEXT_DIRECTIONS = 1000  # with more words than works, any texts would correlate perfectly with any images
RIDGE = 0.01  # as a share of the mean variance


@torch.no_grad()
def fit_cca(head: Projections, features: Tensor, texts: csr_array) -> None:
    from sklearn.utils.extmath import randomized_svd

    count = min(TEXT_DIRECTIONS, *texts.shape, max(2, texts.shape[0] // 4))
    directions = torch.from_numpy(randomized_svd(texts, count, n_iter=2, random_state=0)[2].T.astype(np.float32))
    sides = [head.visual(features.float()), torch.from_numpy(texts @ directions.numpy())]
    means = [side.mean(0) for side in sides]
    images, words = (side - mean for side, mean in zip(sides, means, strict=True))
    whiten_images, whiten_words = _whitening(images), _whitening(words)
    left, _, right = torch.linalg.svd(whiten_images.T @ (images.T @ words) @ whiten_words, full_matrices=False)
    kept = min(len(right), head.image.out_features)
    to_image, to_text = whiten_images @ left[:, :kept], whiten_words @ right[:kept].T
    for parameter in (*head.image.parameters(), *head.text.parameters()):
        parameter.zero_()
    head.image.weight[:kept], head.image.bias[:kept] = to_image.T, -means[0] @ to_image
    head.text.weight[:, :kept], head.text.bias[:kept] = directions @ to_text, -means[1] @ to_text


def _whitening(centred: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    whitening: Tensor = axes / (variances + RIDGE * variances.mean()).sqrt()
    return whitening
