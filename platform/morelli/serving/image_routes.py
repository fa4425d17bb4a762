"""The routes that take an image."""

import asyncio
import base64
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from morelli.collection.images import VIEWING_ZOOM, as_jpeg
from morelli.models.answers import TOP
from morelli.models.media.heatmaps import overlay
from morelli.search.filters import Filters
from morelli.serving.asking import MOST_AT_ONCE, OfCollection, Page, Paged, Served
from morelli.serving.backends import Look, Seen
from morelli.serving.schemas import Answer, Embedding, Hits
from morelli.serving.uploads import IMAGE_BODY, Upload, upload

router = APIRouter(prefix="/v1", tags=["images"])

Image = Annotated[Upload, Depends(upload)]
Top = Annotated[int, Query(ge=1, le=MOST_AT_ONCE, description="Answers for each attribute.")]
Heatmap = Annotated[bool, Query(description="Add a picture of where the image looks like its medium.")]


@router.post("/classify", openapi_extra=IMAGE_BODY)
async def classify(
    served: OfCollection,
    image: Image,
    top: Top = TOP,
    heatmap: Heatmap = False,
    similar: Annotated[int, Query(ge=0, le=MOST_AT_ONCE, description="Add so many of the nearest works.")] = 0,
) -> Answer:
    """The attributes and the medium of an image. Whatever is added comes from the same pass through the backbone."""
    for need, is_asked in {"predictions": True, "heatmaps": heatmap, "index": similar}.items():
        if is_asked:
            served.need(need)
    jpeg = (await image.cleaned()).jpeg
    seen = await served.see(Look(jpeg, attributes=True, top=top, heat=heatmap, vector=similar > 0))
    answer = await _answer(seen, image)
    if similar:
        answer.similar = await served.search("by_image", Page(similar, 0, Filters()), vector=seen.vector)
    return answer


@router.post("/media", openapi_extra=IMAGE_BODY)
async def media(served: OfCollection, image: Image, top: Top = TOP, heatmap: Heatmap = False) -> Answer:
    """The medium alone."""
    served.need("heatmaps" if heatmap else "media")
    return await _answer(
        await served.see(Look((await image.cleaned()).jpeg, medium=True, top=top, heat=heatmap)), image
    )


@router.post("/embed", openapi_extra=IMAGE_BODY)
async def embed(served: OfCollection, image: Image) -> Embedding:
    """The context-aware embedding, as `morelli embed` exports it. Without a classifier, the vector that search uses."""
    serving = served.edition.release.serving
    if not serving.classifiers:
        served.need("index")
    has_classifier, jpeg = bool(serving.classifiers), (await image.cleaned()).jpeg
    seen = await served.see(Look(jpeg, embedding=has_classifier, vector=not has_classifier))
    model, vector = seen.embedding or (str(serving.retrieval), seen.vector)
    assert vector is not None
    return Embedding(image=image.file.filename, model=model, embedding=vector.tolist())


@router.post("/search/image", openapi_extra=IMAGE_BODY)
async def search_by_image(served: OfCollection, page: Paged, image: Image) -> Hits:
    """The works that look like an image."""
    return await served.search("by_image", page, vector=(await _for_search(served, page, image)).vector)


@router.post("/search/texts", openapi_extra=IMAGE_BODY)
async def search_texts(served: OfCollection, page: Paged, image: Image) -> Hits:
    """The works whose title, description and attributes fit an image."""
    seen = await _for_search(served, page, image, beliefs=True)
    return await served.search("texts_for", page, vector=seen.vector, beliefs=seen.beliefs)


async def _for_search(served: Served, page: Page, image: Upload, beliefs: bool = False) -> Seen:
    served.check_search(page)
    return await served.see(Look((await image.cleaned()).jpeg, vector=True, beliefs=beliefs))


async def _answer(seen: Seen, image: Upload) -> Answer:
    assert seen.prediction
    answer = Answer.model_validate(dict(seen.prediction) | {"image": image.file.filename})
    if (heat := seen.heat) and answer.media:
        picture = (await image.cleaned(VIEWING_ZOOM)).pixels
        jpeg = await asyncio.to_thread(lambda: as_jpeg(overlay(picture, heat), quality=85))
        uri = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        answer.media = answer.media.model_copy(update={"heatmap": uri})
    return answer
