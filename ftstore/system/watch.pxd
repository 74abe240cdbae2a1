# What the reader's kernels share with watch_kernels.py, which is compiled apart from them.

from libc.stdint cimport uint64_t

cdef struct Lookout:
    bint (*is_suspect)(Lookout *) noexcept

# A clock in any unit. The system's own takes a tenth as long as a lookup, and the processor's half of that.
cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define ftstore_ticks() __builtin_ia32_rdtsc()
    #elif defined(__GNUC__) && defined(__aarch64__)
    #define ftstore_ticks() ({ uint64_t t; __asm__ volatile ("mrs %0, cntvct_el0" : "=r" (t)); t; })
    #elif !defined(_WIN32)
    #define ftstore_ticks() ({ struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); t.tv_sec * 1000000000ULL + t.tv_nsec; })
    #endif
    """
    uint64_t ticks "ftstore_ticks" () noexcept nogil
