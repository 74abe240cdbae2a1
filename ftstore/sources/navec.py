"""navec's packs: a word list with counts, and product-quantizer codes that are kept as they are."""

from collections.abc import Callable

import numpy as np

from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.io.blobs import Blob, read_json
from ftstore.io.faults import naming
from ftstore.sources import arrays
from ftstore.sources.base import Cursor, Source, check_range, check_shape, source_of

MARKER = "pq.bin"
_PROTOCOL = 1


def read(member: Callable[[str], Blob]) -> Source:
    with naming("meta.json"):
        about = member("meta.json")
        if read_json(about, dict).get("protocol") != _PROTOCOL:
            raise SourceError(f"only navec's protocol {_PROTOCOL} can be read")
    with naming("pq.bin"):
        matrix = Cursor(member("pq.bin").data)
        rows, dim, subspaces, centroids = matrix.fields("4I", "the header")
        check_shape(rows, dim)
        check_range("the number of centroids", centroids, 1, 256)
        if not subspaces or dim % subspaces:
            raise SourceError(f"{subspaces:,} subspaces do not divide {dim:,} dimensions")
        codes = matrix.array(np.uint8, (rows, subspaces), "the table of codes")
        codebook = matrix.array("<f4", (subspaces, centroids, dim // subspaces), "the codebook")
        matrix.finish()
        table = arrays.quantized_table(codes, codebook)
    with naming("vocab.bin"):
        packed = member("vocab.bin")
        size = len(about.data) + len(matrix.data) + len(packed.data)
        vocabulary = Cursor(packed.unpacked().data)
        counts = vocabulary.array("<u4", vocabulary.fields("I", "the header"), "the table of counts")
        text = vocabulary.data[vocabulary.at :]
        ends = np.append(np.flatnonzero(text == ord("\n")), len(text))
        if len(ends) != len(counts):
            raise SourceError(f"it declares {len(counts):,} words but has {len(ends):,}")
    starts = np.append(0, ends[:-1] + 1)
    words = assemble.gather(text, starts, ends - starts)
    return source_of("navec", dim, words, table, counts.astype(np.int64), size=size)
