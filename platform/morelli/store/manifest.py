"""Manifests: the JSON files that publish what was written before them."""

import json
import os
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from morelli.errors import MorelliError
from morelli.store.files import Store

FORMAT = 1


class Record(BaseModel):
    """A frozen, typed record that goes to JSON and back."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """From a user's keywords, flags or YAML, with one plain message for what is wrong in them."""
        try:
            return cls.model_validate({name: cls._as_typed(name, value) for name, value in values.items()})
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise MorelliError(f"There is no setting {name!r}. There are: {', '.join(cls.model_fields)}.") from None
            reason = first["msg"].removeprefix("Value error, ")
            raise MorelliError(f"{name} cannot be {first['input']!r}: {reason}." if name else f"{reason}.") from None

    @classmethod
    def _as_typed(cls, name: str, value: Any) -> Any:
        """Accept a path for text, one text for several, and a mapping for NAME=VALUE texts."""
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name in cls.model_fields and cls.model_fields[name].annotation == tuple[str, ...]:
            if isinstance(value, Mapping):
                return [f"{key}={item}" for key, item in value.items()]
            value = [value] if isinstance(value, str) else value
            return [item for item in value if item != ""] if isinstance(value, list | tuple) else value
        return value


class Manifest(Record):
    format: int = FORMAT

    @classmethod
    def load(cls, file: Store) -> Self:
        return cls.decoded(file.read(), file)

    @classmethod
    def decoded(cls, data: bytes, file: Store) -> Self:
        try:
            content = json.loads(data)
            if content["format"] > FORMAT:
                raise MorelliError(
                    f"{file.uri} has format {content['format']}, newer than this Morelli reads. Upgrade Morelli."
                )
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError) as error:
            raise MorelliError(f"{file.uri} is damaged; restore it from a backup. {error}") from error

    def encoded(self) -> bytes:
        return self.model_dump_json(indent=1).encode()

    def save(self, file: Store) -> None:
        file.write(self.encoded())
