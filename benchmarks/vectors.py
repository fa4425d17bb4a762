"""The approximate index against exact search, on a million vectors that are spread like a collection's own.

The collection needs an index. Each made-up vector is one of its image vectors, moved towards one of that one's 50
nearest neighbours, plus noise with the covariance of such differences, as large as the gap to a nearest neighbour.
Queries are the collection's validation images, which seed no vector, their descriptions, and their titles, read as
short queries. Both sides answer one query at a time, with all cores. Memory is the peak of a new process that loads
the saved index and answers the same queries.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from morelli.search import vectors
from morelli.search.vectors import Approximate, Rows, Vectors, best, load_vectors
from morelli.store.files import Store
from table import Inputs, Row

QUERIES, K, NEIGHBOURS = 100, 10, 50
Results = dict[tuple[str, str], tuple[list[Rows], float]]


def real_vectors(name: str) -> tuple[Vectors, dict[str, Vectors], list[Vectors]]:
    from morelli.collection.collection import Collection, column
    from morelli.features.retriever import Retriever
    from morelli.models.retrieval.texts import texts_of
    from morelli.search.searcher import Searcher
    from morelli.search.stored import StoredIndex

    searcher = Searcher(StoredIndex.served(Collection.open(name)))
    retriever = Retriever(searcher.version)
    views, images = searcher.collection.views, searcher.images.take(searcher.slots["images"])
    is_query = np.array(column(views, "split")) == "val"
    queries = {"images": images[is_query][:QUERIES]}
    for field in ("description", "title"):
        if texts := list(filter(None, column(views.filter(is_query), field)))[:QUERIES]:
            queries[f"{field}s"] = retriever.queries(texts)
    others = texts_of(views.filter(~is_query), ())
    return images[~is_query], queries, retriever.sample_queries(others)


def spread_like(seeds: Vectors, size: int) -> Iterator[Vectors]:
    chance = np.random.default_rng(0)
    blocks = np.array_split(seeds, len(seeds) // 1024 + 1)
    near = np.concatenate(
        [np.argpartition(-block @ seeds.T, (0, 1, NEIGHBOURS))[:, 1 : NEIGHBOURS + 1] for block in blocks]
    )
    gaps = seeds - seeds[near[:, 0]]
    variances, axes = np.linalg.eigh(gaps.T @ gaps / len(gaps) / 2)
    colouring = (axes * np.sqrt(variances.clip(0))).T
    for start in range(0, size, vectors.CHUNK):
        own = chance.integers(len(seeds), size=min(vectors.CHUNK, size - start))
        other, way = near[own, chance.integers(NEIGHBOURS, size=len(own))], chance.random((len(own), 1), np.float32) / 2
        made = (1 - way) * seeds[own] + way * seeds[other]
        made += chance.standard_normal(made.shape, np.float32) @ colouring
        yield made / np.linalg.norm(made, axis=1, keepdims=True)


def approximate(folder: str, queries: dict[str, Vectors], masks: dict[str, NDArray[np.bool_]]) -> tuple[Results, float]:
    index, results = load_vectors(Store(folder)), {}
    for kept, mask in masks.items():
        for kind, some in queries.items():
            started = time.perf_counter()
            found = [best(*index.candidates(query, K, mask), K)[0] for query in some]
            results[kind, kept] = found, (time.perf_counter() - started) / len(some)
    [peak] = [line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line]
    return results, int(peak) * 1024 / 1e9


def compare(seeds: Vectors, queries: dict[str, Vectors], known_queries: list[Vectors], size: int) -> Row:
    everything = np.concatenate(list(spread_like(seeds, size)))
    share = np.random.default_rng(0).random(size)
    topic = everything @ queries["images"][0]  # a filter such as a school keeps works that resemble each other
    masks = {"all": share < 1, "10% at random": share < 0.1, "1% at random": share < 0.01}
    masks |= {f"{part}% that are alike": topic > np.percentile(topic, 100 - part) for part in (10, 1)}

    started = time.perf_counter()
    index = Approximate.trained(everything[: vectors.TRAINING_ROWS], size, known_queries)
    for start in range(0, size, vectors.CHUNK):
        index.add(everything[start : start + vectors.CHUNK])
    print(f"{size:,} vectors of {seeds.shape[1]:,} numbers, built in {time.perf_counter() - started:.0f} s")
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        index.save(Store(folder))
        results, memory = pool.apply(approximate, (folder, queries, masks))

    times = []
    for query in queries["images"][:30]:
        started = time.perf_counter()
        np.argpartition(everything @ query, -K)
        times.append(time.perf_counter() - started)
    exact_seconds = float(np.median(times))
    print(
        f"exact, float32: {1000 * exact_seconds:.0f} ms and {everything.nbytes / 1e9:.2f} GB; "
        f"approximate: {memory:.2f} GB"
    )
    print("\n| queries | the filter keeps | recall@10 | ms | times as fast |\n| --- | --- | --- | --- | --- |")
    recalls = []
    for kind, some in queries.items():
        scores = some @ everything.T
        for kept, mask in masks.items():
            (found, seconds), rows = results[kind, kept], np.flatnonzero(mask)
            truths = [best(rows, row[rows], K)[0] for row in scores]
            recall = np.mean([np.isin(truth, answer).mean() for truth, answer in zip(truths, found, strict=True)])
            recalls += [recall] if kept == "all" else []
            print(f"| {kind} | {kept} | {recall:.3f} | {1000 * seconds:.1f} | {exact_seconds / seconds:.0f} |")
    seconds = float(np.mean([results[kind, "all"][1] for kind in queries]))
    return Row("search", f"{size:,} works", exact_seconds, seconds, remark=f", at recall {min(recalls):.3f} or more")


def rows(inputs: Inputs) -> Iterator[Row]:
    real = real_vectors(inputs.collection)
    return (compare(*real, size) for size in (100_000, 1_000_000))
