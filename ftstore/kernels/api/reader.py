"""The compiled base of `Model`, so that a lookup runs no Python code."""

from typing import Any

import cython
from cython import Py_ssize_t, bint

from ftstore.errors import ClosedError
from ftstore.kernels.api.core import Core

SHORT_LIST = cython.declare(cython.const[cython.int], 256)  # words


@cython.cclass
class Reader:
    core: Core

    def _attach(self, backing: Any) -> Core:
        core: Core = backing.core
        with cython.critical_section(self):
            self.core = core
        return core

    def _detach(self) -> None:
        """Calls in progress keep the mapping alive until they end, and then raise."""
        with cython.critical_section(self):
            core, self.core = self.core, None  # type: ignore[assignment]
        if core is not None:
            core.closed = True

    @cython.final
    @cython.cfunc
    def open_core(self) -> Core:
        with cython.critical_section(self):  # with no GIL, `_detach` could free it before it is counted
            core = self.core
        if core is None:
            raise ClosedError(f"{getattr(self, 'name', 'model')}: the model is closed")
        return core

    @property
    def _core(self) -> Core:
        return self.open_core()

    @property
    def closed(self) -> bool:
        return self.core is None

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, (str, bytes)):
            # A short list of words needs none of the subclass's conversions.
            if type(key) is list and len(key) < SHORT_LIST and all(type(word) is str for word in key):
                return self.open_core().strict_vectors(key)
            return self._vectors(key)
        vector = self.open_core().vector(key)
        if vector is None:
            raise KeyError(key)
        return vector

    def get(self, word: Any, default: Any = None) -> Any:
        """The word's vector, or `default` where `model[word]` raises KeyError."""
        vector = self.open_core().vector(word)
        return default if vector is None else vector

    def __contains__(self, word: Any) -> bint:
        core = self.open_core()
        return isinstance(word, (str, bytes)) and core.has(word)

    def __len__(self) -> Py_ssize_t:
        return self.open_core().view.size
