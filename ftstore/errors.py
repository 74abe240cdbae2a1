"""Every error that ftstore raises on purpose. Messages are one line: the file, the place, the cause."""


class FtstoreError(Exception):
    """Base of all ftstore's errors."""


class FormatError(FtstoreError):
    """An .fts file is unreadable, foreign, cut short, damaged or too new."""


class MissingFileError(FormatError, FileNotFoundError):
    """An .fts file does not exist."""


class SourceError(FtstoreError):
    """A source model, corpus, vocabulary or word-pair file cannot be read."""


class OptionError(FtstoreError, ValueError):
    """Options are out of range, contradict each other, or ask for what the model cannot do."""


class WriteError(FtstoreError):
    """Output or scratch space cannot be written, as on a full disk."""


class ClosedError(FtstoreError, ValueError):
    """A model or store was used after `close`."""


class ModelChangedError(FtstoreError):
    """A pickled model names a version that is no longer where it was."""


class FileChangedError(FormatError, ModelChangedError):
    """A file was written to, or could not be read, while it was mapped."""


class StoreError(FtstoreError):
    """A store cannot be opened or changed as asked."""


class AlignmentError(StoreError):
    """Models share no space, or their map is stale or too weak. Its arguments are the place and the cause."""

    def __str__(self) -> str:
        return ": ".join(map(str, self.args))


class MissingExtraError(FtstoreError, ImportError):
    """A feature needs an optional dependency."""

    @classmethod
    def naming(cls, feature: str, extra: str) -> "MissingExtraError":
        return cls(
            f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in ftstore's checkout, "
            f"or pip install 'ftstore[{extra}] @ URL' with its git URL or wheel"
        )

    @classmethod
    def left_out(cls, feature: str, package: str) -> "MissingExtraError":
        """For what a plain install has, and the install for reading alone does not."""
        return cls(f"{feature} needs a package that is not installed: run pip install {package}")


class CoverageWarning(UserWarning):
    """Many tokens had no vector, a listed token held several words, or a store lacks a text's language."""


class NotTokensError(OptionError, TypeError):
    """Token lists hold whole sentences."""


def quoted(text: str | bytes) -> str:
    """Text from a file, made short and safe for a one-line message."""
    text = text[:160].decode("utf-8", "replace") if isinstance(text, bytes) else text
    return repr(text if len(text) <= 40 else text[:40] + "...")
