"""What the report says about retrieval."""

from dataclasses import dataclass

from morelli.collection.collection import column
from morelli.collection.works import Split
from morelli.evaluation.paper import QuestionScores
from morelli.evaluation.retrieval import score_retrieval, usual_questions
from morelli.features.retriever import Retriever
from morelli.models.retrieval.texts import with_text
from morelli.models.retrieval.versions import RankScores, RetrievalVersion


@dataclass(frozen=True)
class SearchSection:
    reference: str
    rows: dict[str, dict[str, RankScores]]  # by what the text side sees
    questions: dict[str, QuestionScores]


def search_section(version: RetrievalVersion, split: Split) -> SearchSection | None:
    retriever, works = Retriever(version), with_text(version.collection.works(split))
    if not (len(works) and retriever.version.reads_text):
        return None
    rows = {"the whole record": score_retrieval(retriever, split)}
    if any(column(works, "description")):
        rows["the description alone"] = score_retrieval(retriever, split, comment_only=True)
    return SearchSection(version.reference, rows, usual_questions(retriever) if split == "test" else {})
