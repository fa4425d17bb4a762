"""The image that a request brings, as a raw body or as the multipart field `file`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from morelli.collection.images import CleanImage, clean_image
from morelli.errors import ImageError, ImageTooLarge

MAX_BODY_BYTES = 256 * 2**20
MOST_IN_MEMORY = 4 * 2**20  # a larger body waits for its turn on disk
_HOW = "Send the image as the request's body, or as the multipart field `file`."
_BINARY = {"type": "string", "format": "binary"}
IMAGE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": f"An image of up to {MAX_BODY_BYTES // 2**20} MiB.",
        "content": {
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
            },
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}


@dataclass(frozen=True)
class Upload:
    file: UploadFile
    decoders: asyncio.Semaphore

    async def cleaned(self, zoom: int = 1) -> CleanImage:
        def decode() -> CleanImage:
            self.file.file.seek(0)
            return clean_image(self.file.file.read(), zoom)

        try:
            async with self.decoders:
                return await asyncio.to_thread(decode)
        except ImageError as error:
            status = 413 if isinstance(error, ImageTooLarge) else 400
            raise HTTPException(status, f"{(self.file.filename or 'The body')[:200]}: {error}.") from None


async def upload(request: Request) -> AsyncIterator[Upload]:
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/")
    file = await (_from_form(request) if is_form else _from_body(request))
    try:
        yield Upload(file, request.app.state.gateway.decoders)
    finally:
        await file.close()


async def _from_body(request: Request) -> UploadFile:
    spool: Any = SpooledTemporaryFile(MOST_IN_MEMORY)  # noqa: SIM115 - it is closed after the answer
    file = UploadFile(spool, size=0)
    async for chunk in _bounded(request):
        await file.write(chunk)
    if not file.size:
        raise HTTPException(400, f"The body is empty. {_HOW}")
    return file


async def _from_form(request: Request) -> UploadFile:
    try:
        form = await MultiPartParser(request.headers, _bounded(request), max_files=1, max_fields=20).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The multipart body cannot be read: {error}") from None
    if not isinstance(file := form.get("file"), UploadFile):
        await form.close()
        raise HTTPException(400, f"The form has no file. {_HOW}")
    return file


async def _bounded(request: Request) -> AsyncGenerator[bytes, None]:
    too_large = HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut off.") from None
