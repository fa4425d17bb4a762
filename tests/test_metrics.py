import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from morelli.collection.labels import MISSING, UNSEEN
from morelli.evaluation.calibration import confidence_threshold, fit_temperature
from morelli.evaluation.metrics import davies_bouldin, score, wilson_interval


def test_scores_on_a_worked_example():
    answers, labels = [0, 1, 1, 2, 2, 0], np.array([0, 0, 1, 2, 2, MISSING])
    scores = score(np.eye(3)[answers] * 0.7 + 0.1, labels, known_classes=2, majority=2)
    assert (scores.works, scores.accuracy, scores.majority) == (5, 0.8, 0.4)
    assert scores.accuracy_known == pytest.approx(2 / 3)
    assert scores.macro_f1 == pytest.approx((2 / 3 + 2 / 3 + 1) / 3)
    assert scores.calibration_error == pytest.approx(0)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(UNSEEN, 3)), min_size=1).filter(
        lambda rows: rows[0][1] != MISSING
    )
)
def test_accuracy_counts_each_labelled_work_once(rows):
    answers, labels = np.array(rows).T
    scores = score(np.eye(4)[answers], labels, known_classes=4, majority=0)
    assert scores.works == sum(label != MISSING for label in labels)
    assert scores.accuracy * scores.works == pytest.approx(sum(answer == label for answer, label in rows))
    assert scores.calibration_error == pytest.approx(1 - scores.accuracy)


@pytest.mark.parametrize("temperature", [0.4, 2.5])
def test_calibration_recovers_a_known_temperature(temperature):
    chance = np.random.default_rng(0)
    logits = chance.normal(0, 2, (5000, 6))
    labels = (logits + chance.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.06)


def test_a_few_works_without_a_mistake_do_not_teach_certainty():
    logits = np.eye(2)[[0, 1, 0, 1]] * 3
    assert softmax(logits / fit_temperature(logits, np.array([0, 1, 0, 1])), axis=1).max() < 0.95


@given(st.lists(st.tuples(st.sampled_from([0.2, 0.5, 0.7, 0.9]), st.booleans())), st.floats(0.05, 0.95))
def test_answers_above_the_threshold_reach_the_precision(rows, precision):
    confidence, right = np.array([row[0] for row in rows]), np.array([row[1] for row in rows], dtype=bool)
    threshold = confidence_threshold(confidence, right, precision)
    assert threshold is None or right[confidence >= threshold].mean() >= precision


def test_a_threshold_needs_more_than_a_few_right_answers():
    assert confidence_threshold(np.linspace(1, 0.5, 3), np.ones(3, bool), 0.9) is None
    assert confidence_threshold(np.linspace(1, 0.5, 30), np.ones(30, bool), 0.9) == 0.5


def test_wilsons_interval_on_a_textbook_example():
    assert wilson_interval(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=4, max_size=30), st.integers(0, 99))
def test_davies_bouldin_is_equation_11(labels, seed):
    vectors = np.random.default_rng(seed).normal(size=(len(labels), 3))
    clusters = [vectors[[label == name for label in labels]] for name in set(labels) - {None}]
    spread = [np.sqrt((np.linalg.norm(points - points.mean(0), axis=1) ** 2).mean()) for points in clusters]
    ratios = [
        [(spread[i] + spread[j]) / np.linalg.norm(a.mean(0) - b.mean(0)) for j, b in enumerate(clusters) if i != j]
        for i, a in enumerate(clusters)
    ]
    expected = pytest.approx(np.mean([max(row) for row in ratios]), rel=1e-3, abs=1e-5) if len(clusters) > 1 else None
    assert davies_bouldin(vectors, labels) == expected
