"""A table of works as class numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from morelli.collection.collection import column
from morelli.collection.labels import MISSING, Classes


def label_matrix(works: pa.Table, classes: Sequence[Classes]) -> NDArray[np.int64]:
    """Works x attributes."""
    return np.stack([task.encode(column(works, task.attribute)) for task in classes], axis=1)


def labelled(works: pa.Table, classes: Sequence[Classes]) -> pa.Table:
    return works.filter(pa.array((label_matrix(works, classes) != MISSING).any(1)))
