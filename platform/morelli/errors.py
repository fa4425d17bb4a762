"""The errors that a user can put right."""


class MorelliError(Exception):
    """A mistake in what the user gave. Its message names the cause and the cure."""


class ImageError(MorelliError):
    """An image that cannot be used, however often it is read."""


class ImageTooLarge(ImageError):
    """An image past a stated limit."""


class FetchError(MorelliError):
    """A file that could not be had this time. The next run tries it again."""


class NotFound(MorelliError):
    """A collection, a work, a model or an index that is not there."""


class NoIndex(NotFound):
    """Takes the collection's name."""

    def __str__(self) -> str:
        return f"{self.args[0]} has no index yet. Make one with `morelli index`."


class Unavailable(MorelliError):
    """Something that cannot be done just now, and may be asked again."""
