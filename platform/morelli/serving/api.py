"""The HTTP API, as a plain FastAPI application around a function that classifies."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Annotated

from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from morelli.collection.images import clean_image
from morelli.errors import ImageError, ImageTooLarge
from morelli.models.answers import TOP, Prediction

MAX_BODY_BYTES = 256 * 2**20
MOST_DECODERS = 2  # each may hold a large scan
_HOW = "Send the image as the request's body, or as the multipart field `file`."


def create_api(
    collection: str, versions: Mapping[str, str], classify: Callable[[bytes, int], Awaitable[Prediction]]
) -> FastAPI:
    api = FastAPI(title="Morelli", docs_url=None, redoc_url=None)  # their pages load scripts from a CDN
    decoders = asyncio.Semaphore(MOST_DECODERS)

    @api.get("/")
    @api.get("/healthz")
    async def health() -> dict[str, object]:
        return {"status": "ok", "collection": collection, "versions": versions}

    @api.post("/v1/classify", response_model_exclude={"error"})
    async def classify_image(request: Request, top: Annotated[int, Query(ge=1)] = TOP) -> Prediction:
        """The attributes of the image in the body, or in the multipart field `file`."""
        name, data = await _uploaded(request)
        try:
            async with decoders:
                image = await asyncio.to_thread(clean_image, data)
        except ImageError as error:
            raise HTTPException(
                413 if isinstance(error, ImageTooLarge) else 400, f"{name or 'The body'}: {error}."
            ) from None
        return (await classify(image.jpeg, top)).model_copy(update={"image": name})

    @api.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @api.exception_handler(RequestValidationError)
    async def refuse_parameter(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][-1]}: {first['msg']}."}, 422)

    return api


async def _uploaded(request: Request) -> tuple[str | None, bytes]:
    """The file's name, if it has one, and its content."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        if data := b"".join([chunk async for chunk in _bounded(request)]):
            return None, data
        raise HTTPException(400, f"The body is empty. {_HOW}")
    try:
        form = await MultiPartParser(request.headers, _bounded(request), max_files=1).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The multipart body cannot be read: {error}") from None
    try:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise HTTPException(400, f"The form has no file. {_HOW}")
        return file.filename, await file.read()
    finally:
        await form.close()


async def _bounded(request: Request) -> AsyncGenerator[bytes, None]:
    too_large = HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise too_large
        yield chunk
