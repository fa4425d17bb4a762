import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import morelli
from clusters import Nodes
from helpers import MARKUP, read_rows, write_rows
from morelli import cluster, loopback
from morelli.capacity import Capacity, Node
from morelli.collection.sample import paint_sample
from morelli.store.files import Store

os.environ.update(loopback.SETTINGS, AWS_EC2_METADATA_DISABLED="true", RAY_AUTH_TOKEN="morelli-tests")
# Another test run may share the cores: threads must be few and not spin, nor Ray's workers give way.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE", RAY_worker_niceness="0")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "MORELLI_VERBOSE", "MORELLI_API_KEY"):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: ("ray_head" in item.fixturenames, item.get_closest_marker("ray") is not None))


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Each test has a store of its own, and never the user's."""
    monkeypatch.setenv("MORELLI_STORE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def _ray_only_where_marked(request, monkeypatch):
    if not request.node.get_closest_marker("ray"):
        run_without_ray(monkeypatch)


def run_without_ray(monkeypatch):
    """Run the same tasks and the same step loop in this process."""
    import torch

    from morelli.training import distributed, tuning
    from morelli.training.checkpoints import save_checkpoint
    from morelli.training.history import record_epoch

    def spread(work, tasks, fn_constructor_args=None, **_):
        work = work(*fn_constructor_args) if fn_constructor_args else work
        return (work({"task": task})["done"] for task in tasks)

    def blobs(data):
        return {key: blob for shards in data for key, blob in shards.items(shards.shard_of)}

    def fit(plan, backbone, data, run, placement):
        trainer = plan.trainer(backbone, blobs(data), torch.device("cpu"))
        list(trainer.epochs())
        record_epoch(run, trainer.history, plan.parts)
        save_checkpoint(run, trainer.state_dict())

    def run_trials(trials, explorer, device, advance):
        for _ in range(explorer.left):
            trial = explorer.begin()
            trials.run_cached(trial.model_dump(), blobs(trials.data), lambda epoch: None)
            explorer.end(trial.number)

    monkeypatch.setattr(cluster, "connect", lambda: None)
    monkeypatch.setattr(cluster, "capacity", lambda device="auto": Capacity([Node(2)]))
    monkeypatch.setattr(cluster, "nodes_with", lambda path: {"this": True})
    monkeypatch.setattr(cluster, "is_named", lambda: False)
    monkeypatch.setattr(tuning, "run_trials", run_trials)
    monkeypatch.setattr(cluster, "has_local_gpu", lambda: False)
    monkeypatch.setattr(cluster, "spread", spread)
    monkeypatch.setattr(distributed, "fit", fit)


@pytest.fixture(scope="session")
def painted(tmp_path_factory):
    """The sample collection's folder. Copy it before changing it."""
    return Path(paint_sample(Store.at(tmp_path_factory.mktemp("painted")), works=150))


@pytest.fixture
def source(painted, tmp_path):
    return Path(shutil.copytree(painted, tmp_path / "source"))


@pytest.fixture(scope="session")
def _built_once(painted, tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_without_ray(monkeypatch)
        morelli.build(painted, "sample", store=root, recipe="tiny", model="mtl", search=False, report=False)
    return root


@pytest.fixture
def built(_built_once, store):
    """The test's store, with the sample built in it."""
    return Path(shutil.copytree(_built_once, store))


@pytest.fixture(scope="session")
def _described_once(painted, tmp_path_factory):
    root, light = tmp_path_factory.mktemp("described"), {"1601-1650": "dark", "1751-1800": "dim", "1851-1900": "bright"}
    rows = read_rows(painted / "catalog.csv")
    for at, row in enumerate(rows):
        row["split"] = "train" if at < 96 else "val" if at < 126 else "test"
        row["description"] = f"A {light[row['timeframe']]} {row['type']} by {row['author']}." + " Unseen." * (at >= 126)
    for row in rows[-5:]:
        row["description"] = rows[0]["description"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_without_ray(monkeypatch)
        catalog = write_rows(root / "catalog.csv", rows)
        morelli.build(catalog, "art", images=painted, store=root / "store", recipe="tiny", model="mtl", report=False)
    return root / "store"


@pytest.fixture
def described(_described_once, store):
    """The test's store, with the sample, a description of each work, and a retrieval model in it."""
    return Path(shutil.copytree(_described_once, store))


@pytest.fixture(scope="session")
def museum_once(painted, tmp_path_factory):
    """A store with all three models, awkward ids, a title that is markup, and private columns. Do not change it."""
    root, rows = tmp_path_factory.mktemp("museum"), read_rows(painted / "catalog.csv")
    media = {"Northern": "oil on canvas", "Southern": "watercolour", "Woodland": "fresco"}
    for at, row in enumerate(rows):
        row |= {"id": {1: "1979/486/image", 2: "50% é?#"}.get(at, f"no. {at}"), "technique": media[row["school"]]}
        row |= {"Donor": f"Secretmore {row['school']}", "Value": "987654", "Room": f"Gallery {at % 3}"}
        row["description"] = f"A {'dark' if row['timeframe'] < '1700' else 'bright'} {row['type']}."
    rows[0]["title"] = MARKUP
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_without_ray(monkeypatch)
        columns = {"images": painted, "attribute": "Donor", "publish": "Room"}
        models = {"recipe": "tiny", "model": "mtl", "by_artist": False, "report": False}
        morelli.build(write_rows(root / "catalog.csv", rows), "art", store=root / "store", **columns, **models)
    return root / "store"


@pytest.fixture
def museum(museum_once, store):
    return Path(shutil.copytree(museum_once, store))


@pytest.fixture(scope="session")
def ray_head(tmp_path_factory):
    """One node, which all tests with real Ray share. Its jobs have the store `job_store`."""
    import ray

    job_store = tmp_path_factory.mktemp("job-store")
    with Nodes(2, MORELLI_STORE=str(job_store)) as nodes, pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in nodes.addresses.items():
            monkeypatch.setenv(name, value)
        nodes.job_store = job_store
        yield nodes
        ray.shutdown()


@pytest.fixture(scope="session")
def small_transformer(tmp_path_factory):
    """A folder with a SigLIP of four narrow blocks."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("siglip")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "num_attention_heads": 2}
    config = transformers.SiglipVisionConfig(image_size=32, patch_size=8, **sizes)
    transformers.SiglipVisionModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def small_siglip(tmp_path_factory):
    """A folder with both towers, and a tokenizer that knows the sample's words."""
    import tokenizers
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("both-towers")
    words = [
        "<pad>",
        "<eos>",
        "<unk>",
        "a",
        "by",
        "dark",
        "dim",
        "bright",
        "landscape",
        "portrait",
        "still",
        "life",
        "ada",
        "bram",
        "cosima",
        "dario",
        "elke",
        "fenn",
    ]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 1)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {"vocab_size": len(words), "max_position_embeddings": 16, "bos_token_id": 1, "eos_token_id": 1, **sizes}
    config = transformers.SiglipConfig(text_config=text, vision_config={"image_size": 32, "patch_size": 8, **sizes})
    transformers.SiglipModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def small_resnet(tmp_path_factory):
    """A folder with a timm ResNet of a few thousand weights."""
    import timm
    import torch

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("resnet")
    model = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 56, 56), "crop_pct": 0.875})
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return str(folder)
