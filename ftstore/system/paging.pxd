# What the reader's kernels share with paging_kernels.py, which is compiled apart from them.

cdef struct Stretch:  # of addresses
    size_t start
    size_t stop

cdef struct Pager:
    Py_ssize_t credit  # above 0 while a model's pages are taken to be missing
    bint has_codebooks  # whether they have been asked for
    Py_ssize_t unaided_bytes  # of text, since a tokenizer's tables were asked for
    bint (*notices_waits)(Pager *) noexcept nogil  # and if so, it has given credit
    void (*fetch)(Pager *, Stretch *, Py_ssize_t) noexcept nogil  # it sorts them
