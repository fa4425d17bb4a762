import dataclasses
import io
import math
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from morelli import MorelliError
from morelli.collection.labels import MISSING, UNSEEN
from morelli.models import recipes
from morelli.models.attributes import AttributeHead
from morelli.models.losses import multitask_loss, with_graph_loss
from morelli.models.network import Network
from morelli.store.files import Store
from morelli.store.shards import Shards, write_table
from morelli.training.batches import Examples, Lanes, Loader, Spool
from morelli.training.loop import Trainer
from morelli.training.objectives import Classification


def test_the_loss_is_equation_5():
    logits = [torch.tensor([[1.0, 1.0], [1.0, 3.0]]).log(), torch.tensor([[1.0, 2.0, 5.0], [4.0, 3.0, 1.0]]).log()]
    labels = torch.tensor([[0, 2], [1, 1]])
    by_hand = -0.3 * (math.log(1 / 2) + math.log(3 / 4)) - 0.7 * (math.log(5 / 8) + math.log(3 / 8))
    assert multitask_loss(logits, labels, [0.3, 0.7]).item() == pytest.approx(by_hand)


def test_the_graph_loss_is_equations_8_and_9():
    projection, nodes = torch.tensor([[0.5, 3.0], [0.0, 0.0]]), torch.tensor([[0.0, 0.0], [1.0, -2.0]])
    by_hand = 0.9 * 7 + 0.1 * ((0.5**2 / 2 + (3 - 0.5)) / 2 + (1 / 2 + (2 - 0.5)) / 2)
    assert with_graph_loss(torch.tensor(7.0), projection, nodes, 0.1).item() == pytest.approx(by_hand)


def test_a_missing_label_adds_no_loss_and_no_gradient():
    logits = [torch.zeros(2, 2, requires_grad=True), torch.zeros(2, 3, requires_grad=True)]
    loss = multitask_loss(logits, torch.tensor([[0, MISSING], [MISSING, UNSEEN]]), [0.5, 0.5], smoothing=0.1)
    loss.backward()
    assert loss.item() == pytest.approx(0.5 * math.log(2))
    assert [bool(row.any()) for task in logits for row in task.grad] == [True, False, False, False]


def loader(rows, lanes, validation=20, **placement):
    """Features that hold their row's number first, and labels that can be learned from them."""
    features = np.random.default_rng(0).normal(size=(rows + validation, 8)).astype(np.float16)
    features[:, 0] = range(len(features))
    everything = Examples.of(list(map(str, range(len(features)))), (features[:, 1:3] > 0).astype(np.int64))
    data = {key: vector.tobytes() for key, vector in zip(everything.keys, features, strict=True)}
    parts = everything.take(range(rows)), everything.take(range(rows, len(features)))
    return Loader(*parts, data, Lanes(rows, lanes), seed=0, **placement)


@given(st.data())
def test_workers_together_see_the_batches_of_one_and_every_row_once(data):
    rows, validation = data.draw(st.integers(1, 60)), data.draw(st.integers(0, 20))
    lanes = data.draw(st.integers(1, rows))
    workers = data.draw(st.integers(1, min(lanes, 5)))
    parts = [loader(rows, lanes, validation, rank=rank, workers=workers) for rank in range(workers)]
    alone = list(loader(rows, lanes, validation).training_batches(1))
    for (inputs, labels, *_), *pieces in zip(alone, *(part.training_batches(1) for part in parts), strict=True):
        assert torch.equal(inputs, torch.cat([piece[0] for piece in pieces]))
        assert torch.equal(labels, torch.cat([piece[1] for piece in pieces]))
    assert sorted(int(row) for inputs, labels, *_ in alone for row in inputs[labels[:, 0] != MISSING, 0]) == list(
        range(rows)
    )
    scored = [int(row) for part in parts for inputs, *_ in part.validation_batches() for row in inputs[:, 0]]
    assert scored == list(range(rows, rows + validation))
    for part in parts:
        seen = {int(row) for inputs, *_ in part.training_batches(2) for row in inputs[:, 0]}
        assert seen == set(part.lanes.rows_of(part.own_lanes))


def trainer(**settings):
    recipe = recipes.resolve("mtl", "tiny", None, settings)
    torch.manual_seed(0)
    return Trainer(
        Network(AttributeHead(8, [2, 2], recipe)),
        recipe,
        Classification(recipe, [0.5, 0.5]),
        loader(101, 16),
        torch.device("cpu"),
    )


def test_a_resumed_run_ends_where_an_unbroken_one_does():
    unbroken, broken, resumed, file = trainer(), trainer(), trainer(), io.BytesIO()
    list(unbroken.epochs())
    next(broken.epochs())
    torch.save(broken.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert [epoch.epoch for epoch in resumed.epochs()] == [2, 3, 4, 5, 6]
    assert resumed.history == unbroken.history
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)
    assert resumed.best.validation_score > 0.85


def test_training_stops_when_patience_runs_out_and_keeps_the_best_weights():
    run = trainer(epochs=50, patience=2)
    flipped = Examples.of(run.loader.validation.keys, 1 - run.loader.validation.labels)  # so learning makes it worse
    run.loader = dataclasses.replace(run.loader, validation=flipped)
    list(run.epochs())
    assert len(run.history) == run.best.epoch + 2 < 50
    run.model.load_state_dict(run.best_weights)
    assert run.validate()[0] == run.best.validation_loss


def test_lambdas_sum_to_one():
    assert recipes.paper().task_weights("abcd") == [0.25] * 4
    assert recipes.Recipe.checked({"lambdas": "a=0.4"}).task_weights("abc") == pytest.approx([0.4, 0.3, 0.3])
    for lambdas in ("a=0.7,b=0.7", "a=0.2,b=0.2", "z=0.5", "a=-1", "a=nan", "0.5"):
        with pytest.raises(MorelliError, match="lambdas"):
            recipes.Recipe.checked({"lambdas": lambdas}).task_weights("ab")


def test_flags_go_before_a_yaml_file_and_that_before_the_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text("epochs: 3\nlearning-rate: 1e-4\nlambdas: {type: 0.5}\n")
    recipe = recipes.resolve("mtl", "paper", tmp_path / "r.yaml", {"epochs": 4})
    assert (recipe.epochs, recipe.learning_rate, recipe.lambdas, recipe.batch_size) == (4, 1e-4, {"type": 0.5}, 28)


def test_a_worker_holds_only_a_small_part_of_its_features_in_memory():
    keys, size = [f"{at:08}" for at in range(6400)], 8000
    for start in range(0, len(keys), 64):
        some = keys[start : start + 64]
        write_table(Store.at(), pa.table({"key": some, "data": [key.encode() * (size // 8) for key in some]}))
    examples = Examples.of(keys, np.zeros((len(keys), 1), np.int64))
    tracemalloc.start()
    try:
        batches = Loader(examples, examples, Spool(Shards.scan(Store.at()).items(keys)), Lanes(len(keys), 64), seed=0)
        seen = sum(batch.inputs.nbytes for batch in batches.training_batches(1))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen == len(keys) * size > 4 * peak
