"""A retrieval model's scores, under the Text2Art protocol: pixels on one side, and words and labels on the other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from morelli.collection import catalogs, columns
from morelli.collection.collection import column
from morelli.collection.labels import clean_text
from morelli.collection.works import ATTRIBUTES, SourceOptions, Split
from morelli.errors import MorelliError
from morelli.evaluation.paper import TABLE_3, QuestionScores
from morelli.evaluation.ranks import rank_scores, ranks
from morelli.features.inference import Works
from morelli.features.retriever import Retriever
from morelli.models.network import CHUNK
from morelli.models.retrieval.texts import Text, texts_of, with_text
from morelli.models.retrieval.versions import RankScores
from morelli.progress import say
from morelli.store.files import Store, absolute


@dataclass(frozen=True)
class Match:
    """Texts against images. No score depends on which other texts or images are there."""

    texts: Tensor
    labels: Tensor
    images: Tensor
    beliefs: Tensor

    @classmethod
    def of(cls, retriever: Retriever, texts: Sequence[Text], works: pa.Table) -> "Match":
        pictures = Works(works)
        parts = (
            retriever.texts(texts),
            retriever.label_columns(texts),
            retriever.images(pictures),
            retriever.beliefs(pictures),
        )
        return cls(*map(torch.from_numpy, parts))

    def scores(self, texts: Tensor | slice, images: Tensor | slice) -> Tensor:
        scores, beliefs = self.texts[texts] @ self.images[images].T, self.beliefs[images].T.contiguous()
        for labels in self.labels[texts].T:
            scores += beliefs[labels]
        return scores

    def rank_scores(self, queries: Tensor | None = None) -> dict[str, RankScores]:
        """Text n belongs to image n. Only `queries` are asked, and all are candidates."""
        found, everything = defaultdict(list), slice(None)
        for rows in (torch.arange(len(self.texts)) if queries is None else queries).split(CHUNK):
            both = {"text_to_image": self.scores(rows, everything), "image_to_text": self.scores(everything, rows).T}
            for direction, scores in both.items():
                found[direction].append(ranks(scores, scores[torch.arange(len(rows)), rows]))
        return {direction: rank_scores(torch.cat(parts).numpy()) for direction, parts in found.items()}


def score_retrieval(
    retriever: Retriever, split: Split, comment_only: bool = False, without_duplicates: bool = False
) -> dict[str, RankScores]:
    collection = retriever.version.collection
    works = with_text(collection.works(split))
    if comment_only:
        works = works.filter(works["description"].is_valid())
    if not (len(works) and retriever.version.reads_text):
        raise MorelliError(f"The {split} split of {collection.name} has no text that this model can be scored on.")
    texts = texts_of(works, collection.public_attributes)
    seen = set(filter(None, column(collection.works("train"), "description"))) if without_duplicates else set()
    queries = torch.tensor([at for at, text in enumerate(texts) if text.description not in seen])
    if not len(queries):
        raise MorelliError(f"Every description in the {split} split stands in the training split too.")
    texts = [replace(text, title="", attributes={}) for text in texts] if comment_only else texts
    return Match.of(retriever, texts, works).rank_scores(queries)


def usual_questions(retriever: Retriever) -> dict[str, QuestionScores]:
    """SemArt's two human evaluations, where they lie in the source's folder."""
    files = {name: Store(retriever.version.collection.manifest.source) / f"{name}.csv" for name in TABLE_3}
    scores = {}
    for name in (name for name, file in files.items() if file.exists()):
        try:
            scores[name] = score_questions(retriever, files[name].uri)
        except MorelliError as error:  # such as a part of SemArt, which lacks some of their pictures
            say(f"Not scored: {error}")
    return scores


def score_questions(retriever: Retriever, location: str) -> QuestionScores:
    """Each row has a text, the file names of some works in image_1_url and so on, and the right one's number in gt."""
    file, works = Store(absolute(location)), retriever.version.collection.works()
    table = catalogs.read_catalog(file.name, file.read(), SourceOptions())
    field_at, answer_at = columns.map_columns(table, {"image": ""}), columns.find_column(table, "gt")
    choices_at = [at for at, header in enumerate(table.headers) if columns.header_key(header).startswith("image")]
    row_of = {PurePosixPath(image).name.casefold(): row for row, image in enumerate(column(works, "image"))}
    texts, choices, answers = [], [], []
    for row in table.rows:
        cells = [clean_text(cell) for cell in row.cells]
        if row.damage or cells[answer_at] not in map(str, range(1, len(choices_at) + 1)):
            raise MorelliError(f"{file.name}, row {row.number}: {row.damage or 'gt is not the number of an image'}.")
        if absent := [cells[at] for at in choices_at if cells[at].casefold() not in row_of]:
            raise MorelliError(f"{file.name}, row {row.number}: the collection has no image {absent[0]!r}.")
        fields = {name: cells[at] for name, at in field_at.items()}
        texts.append(
            Text(fields.get("title", ""), fields.get("description", ""), {n: fields.get(n) for n in ATTRIBUTES})
        )
        choices.append([row_of[cells[at].casefold()] for at in choices_at])
        answers.append(int(cells[answer_at]) - 1)
    if not texts:
        raise MorelliError(f"{file.name} has no question.")
    shown, places = np.unique(choices, return_inverse=True)
    scores = Match.of(retriever, texts, works.take(shown)).scores(slice(None), slice(None))
    scores = scores.gather(1, torch.from_numpy(places).view(len(texts), -1))
    right = (ranks(scores, scores[range(len(texts)), answers]) == 1).numpy()
    types = np.array([text.attributes["type"] or "" for text in texts])
    by_type = {name: float(right[types == name].mean()) for name in sorted(set(types.tolist()) - {""})}
    return QuestionScores(questions=len(texts), accuracy=float(right.mean()), by_type=by_type)
