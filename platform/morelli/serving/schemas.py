"""The shapes of the HTTP API's answers."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from morelli.models.answers import Guess, MediaAnswer


class Error(BaseModel):
    error: str = Field(description="The cause, and the cure where there is one.")


class Work(BaseModel):
    """With each standard or published field that the work has."""

    model_config = ConfigDict(extra="allow")

    id: str
    image: str = Field(description="The route of its picture on this server.")
    image_size: list[int] = Field(min_length=2, max_length=2, description="The original's width and height.")


class Hit(Work):
    score: float


class Hits(BaseModel):
    results: list[Hit]
    retrieval: str = Field(description="The model version.")
    index: int
    notes: list[str]


class Works(BaseModel):
    results: list[Work]
    total: int
    notes: list[str]


class WorkInFull(Work):
    views: list[str] = Field(description="The routes of all its pictures.")


class Answer(BaseModel):
    image: str | None = Field(description="The name that the file was sent under.")
    predictions: dict[str, list[Guess]] = Field(description="For each attribute, the most probable first.")
    versions: dict[str, str] = Field(description="The model version behind each attribute.")
    media: MediaAnswer | None
    similar: Hits | None = None


class Embedding(BaseModel):
    image: str | None
    model: str
    embedding: list[float]


class GraphNode(BaseModel):
    kind: str
    name: str
    through: str | None = Field(description="For a school, the author that links the work to it.")
    works: int
    examples: list[Work]


class Context(BaseModel):
    id: str
    nodes: list[GraphNode]


class MapLabels(BaseModel):
    names: list[str]
    of: list[int | None] = Field(description="Each work's place among the names.")


class Map(BaseModel):
    works: int = Field(description="In the collection. A very large one has only a sample on the map.")
    ids: list[str]
    x: list[float]
    y: list[float]
    labels: dict[str, MapLabels]


class ServedVersion(BaseModel):
    model: str
    version: int
    served: list[str] = Field(description='The attributes that it answers for, or "medium", or "search".')
    metrics: dict[str, Any] = Field(description="On the validation split.")


class Models(BaseModel):
    collection: str
    versions: dict[str, str]
    index: int | None
    heatmaps: bool
    models: list[ServedVersion]


class CollectionSummary(BaseModel):
    name: str
    works: int


class Labels(BaseModel):
    labels: dict[str, dict[str, int]] = Field(description="For each attribute, its labels and their numbers of works.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
