# Compiler built-ins. They change no result, so a compiler that lacks one does without it.
# The empty statement after the prefetch keeps GCC from dropping a function that does nothing else.

cdef extern from *:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define ftstore_prefetch(address) do { __builtin_prefetch(address); __asm__ volatile (""); } while (0)
    #else
    #define ftstore_prefetch(address) ((void) (address))
    #endif
    """
    void prefetch "ftstore_prefetch" (const void *address) noexcept nogil
