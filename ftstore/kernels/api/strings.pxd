cdef extern from "Python.h":
    bint is_ascii_str "PyUnicode_IS_COMPACT_ASCII" (object text)
