import dataclasses
import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import morelli
from helpers import encoded, picture
from morelli import cluster
from morelli.collection.collection import Collection, column
from morelli.features import cache, duplicates, int8, precision, stage
from morelli.features.precision import best_precision, cosines
from morelli.features.runtime import load_runtime
from morelli.models.pretrained import stored_backbone
from morelli.models.versions import Version
from morelli.store.files import Store

JPEGS = [encoded(picture(seed)) for seed in range(6)]


@pytest.fixture(scope="module")
def transformer(small_transformer, tmp_path_factory):
    backbone = stored_backbone(Store.at(tmp_path_factory.mktemp("store")), small_transformer, taps=2)
    assert precision.int8_check(backbone, JPEGS).passed
    return backbone


def test_features_are_the_pooled_vector_and_the_token_means_of_the_tapped_blocks(transformer, small_transformer):
    import transformers

    processor = transformers.SiglipImageProcessor.from_pretrained(small_transformer)
    inputs = processor([Image.open(io.BytesIO(jpeg)) for jpeg in JPEGS], return_tensors="pt")
    with torch.no_grad():
        output = transformers.SiglipVisionModel.from_pretrained(small_transformer)(**inputs, output_hidden_states=True)
    means = [torch.nn.functional.layer_norm(output.hidden_states[block], (64,)).mean(1) for block in (2, 4)]
    expected = torch.cat([output.pooler_output, *means], dim=1).numpy()
    np.testing.assert_allclose(load_runtime(transformer, "fp32", 1)(JPEGS), expected, atol=0.03)
    assert transformer.load().tapped(12) == [5, 11]


@pytest.mark.parametrize("kind", ["int8", "bf16", "fp32"])
def test_each_runtime_matches_fp32_whatever_the_batch_mates(transformer, kind):
    runtime = load_runtime(transformer, kind, threads=2)
    together = runtime(JPEGS)
    assert cosines(together, load_runtime(transformer, "fp32", 1)(JPEGS)).min() > 0.995
    white = encoded(Image.new("RGB", (64, 64), "white"))
    assert np.array_equal(runtime([JPEGS[0], *[white] * 5])[0], together[0])
    assert cosines(runtime(JPEGS[:1]), together[:1])[0] > 0.9999


@given(st.integers(0, 1000))
def test_int8_weights_cannot_saturate_a_16_bit_sum(seed):
    weights = np.random.default_rng(seed).standard_t(2, (32, 4)).astype(np.float32)
    levels, scales = int8.quantise_weights(weights)
    assert 255 * np.abs(levels[0::2].astype(int) + levels[1::2]).max() < 2**15
    assert (np.abs(levels * scales - weights) <= scales * 0.501).all()


def test_the_precision_follows_the_hardware_and_the_check(transformer, small_resnet, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: False)
    assert [best_precision(transformer, JPEGS, gpu) for gpu in (True, False)] == ["bf16", "int8"]
    assert best_precision(stored_backbone(Store.at(), small_resnet, 4), JPEGS, gpu=False) == "fp32"
    monkeypatch.setattr(precision, "MIN_COSINE", 0.9999999)
    assert best_precision(transformer, JPEGS, gpu=False) == "fp32"
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: True)
    assert best_precision(transformer, JPEGS, gpu=False) == "bf16"


def test_an_interrupted_stage_resumes(source, monkeypatch):
    morelli.ingest(source, "art")
    collection, backbone = Collection.open(), stored_backbone(Store.at(), "tiny", 3)
    keys, done = column(collection.views, "_key"), []

    def interrupted(work, tasks):
        done.append(work({"task": tasks[0]})["done"])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(cluster, "run_here", interrupted)
        cache.embed_missing(collection.images, keys, backbone, "fp32")
    shards, count = cache.embed_missing(collection.images, keys, backbone, "fp32")
    assert 0 < count == len(keys) - done[0] < len(keys)
    direct = load_runtime(backbone, "fp32", 1)(collection.images.read(keys))
    np.testing.assert_allclose(cache.read_features(shards, keys), direct, atol=2e-3)


def test_another_runtime_answers_only_if_it_reproduces_the_features(built, monkeypatch):
    version = Version.open(Collection.open(), "mtl")
    version = dataclasses.replace(version, manifest=version.manifest.model_copy(update={"precision": "int8"}))
    assert stage.precision_for(version, gpu=True) == "bf16"
    monkeypatch.setattr(stage, "MIN_COSINE", 1.1)
    assert stage.precision_for(version, gpu=True) == "int8"


@pytest.mark.parametrize("most_for_exact", [10, 10_000])
def test_near_duplicates_are_found_by_either_index(monkeypatch, most_for_exact):
    monkeypatch.setattr(duplicates, "MOST_FOR_EXACT_SEARCH", most_for_exact)
    chance = np.random.default_rng(0)
    features, hashes = chance.normal(size=(600, 300)).astype(np.float16), chance.integers(2**63, size=600)
    features[-20:] = features[:20] + chance.normal(0, 0.2, (20, 300))
    assert {pair[:2] for pair in duplicates.near_duplicates(features, hashes)} == {(n, n + 580) for n in range(20)}
    assert duplicates.near_duplicates(features[:1], hashes[:1]) == []
