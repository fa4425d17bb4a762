"""The report's plots, as data URIs."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from morelli.evaluation.metrics import Floats, Labels

MOST_COLOURS = 10
INK = "#7a2e1d"


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def rendered(figure: Figure) -> str:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a script that the font lacks; tables show it
        figure.savefig(file, format="png", dpi=110)
    return data_uri(file.getvalue(), "png")


def short(label: str) -> str:
    return (label if len(label) <= 26 else f"{label[:25]}…").replace("$", r"\$")  # or it would be set as mathematics


def confusion(counts: Labels | Floats, names: Sequence[str]) -> str:
    figure = Figure(figsize=(6.4, 5.8), layout="constrained")
    axes = figure.subplots()
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Oranges", vmin=0, vmax=1)
    for row, at in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, at] > 0.6 else "black"
        axes.text(
            at,
            row,
            f"{round(counts[row, at], 1):g}",
            ha="center",
            va="center",
            fontsize=7 if len(names) > 8 else 10,
            color=colour,
        )
    labels = list(map(short, names))
    axes.set_xticks(range(len(names)), labels, rotation=50, ha="right", rotation_mode="anchor", fontsize=8)
    axes.set_yticks(range(len(names)), labels, fontsize=8)
    axes.set(xlabel="predicted", ylabel="in the catalog")
    return rendered(figure)


def calibration(confidence: Floats, right: NDArray[np.bool_]) -> str:
    figure = Figure(figsize=(4.2, 4.2), layout="constrained")
    axes = figure.subplots()
    bins = np.minimum((confidence * 10).astype(int), 9)
    points = np.array(
        [[confidence[bins == at].mean(), right[bins == at].mean(), (bins == at).sum()] for at in np.unique(bins)]
    )
    axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
    axes.plot(points[:, 0], points[:, 1], color=INK, linewidth=1)
    axes.scatter(points[:, 0], points[:, 1], s=10 + 300 * points[:, 2] / len(bins), color=INK, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="stated probability", ylabel="share that is right")
    axes.spines[["top", "right"]].set_visible(False)
    return rendered(figure)


def maps(layouts: Mapping[str, Floats], labels: Sequence[str | None], ordered: bool) -> str:
    """One t-SNE map for each embedding, with the commonest labels in colour."""
    common = [label for label, _ in Counter(filter(None, labels)).most_common(MOST_COLOURS)]
    common = sorted(common) if ordered else common
    palette = (
        colormaps["turbo"](np.linspace(0.05, 0.95, len(common))) if ordered else colormaps["tab10"](range(len(common)))
    )
    classes: Labels = np.array([common.index(label) if label in common else -1 for label in labels])
    figure = Figure(figsize=(3.2 * len(layouts) + 2, 3.4), layout="constrained")
    size = min(20, 9000 / len(labels))
    for axes, (name, points) in zip(figure.subplots(1, len(layouts), squeeze=False)[0], layouts.items(), strict=True):
        axes.scatter(*points[classes < 0].T, s=size, color="#ddd", linewidths=0)
        axes.scatter(*points[classes >= 0].T, s=size, color=palette[classes[classes >= 0]], linewidths=0)
        axes.set_title(name, fontsize=10)
        axes.set_axis_off()
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in palette]
    figure.legend(handles, list(map(short, common)), loc="outside right center", frameon=False, fontsize=8)
    return rendered(figure)
