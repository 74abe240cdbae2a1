# Each system's names for the same few calls. All are hints: one that fails or is wrong only costs time.
#
# ask_for_pages   starts to read them, and does not wait
# second_view     maps the same part of a file again, so that it can be advised apart. NULL except on Linux
# read_huge_pages waits for the first of a second view's, and with `ahead` starts to read up to three more
# map_pages       waits for them, and spares the faults of touching them. Only Linux has it
# is_in_memory    Linux says yes for any file that the user neither owns nor may write to
# pages_read      from the disk, by this thread. Only Linux counts them, and not on every file system
# page_faults     of the process. Those that waited for the disk, except on Windows, which counts all

cdef extern from *:
    """
    #ifdef _WIN32
    #define WIN32_LEAN_AND_MEAN
    #define PSAPI_VERSION 2
    #include <windows.h>
    #include <psapi.h>
    #define ftstore_ask(start, size) PrefetchVirtualMemory(GetCurrentProcess(), 1, &(WIN32_MEMORY_RANGE_ENTRY) {start, size}, 0)
    static int ftstore_in_memory(void *page) {
        PSAPI_WORKING_SET_EX_INFORMATION facts = {page};
        return !QueryWorkingSetEx(GetCurrentProcess(), &facts, sizeof facts) || facts.VirtualAttributes.Valid;
    }
    static size_t ftstore_faults(void) {
        PROCESS_MEMORY_COUNTERS use;
        return GetProcessMemoryInfo(GetCurrentProcess(), &use, sizeof use) ? use.PageFaultCount : 0;
    }
    static long long ftstore_ticks(void) { LARGE_INTEGER now; QueryPerformanceCounter(&now); return now.QuadPart; }
    #else
    #include <sys/mman.h>
    #include <sys/resource.h>
    #define ftstore_ask(start, size) madvise(start, size, MADV_WILLNEED)
    static int ftstore_in_memory(void *page) { char state; return mincore(page, 1, (void *) &state) || state & 1; }
    static size_t ftstore_faults(void) { struct rusage use; return getrusage(RUSAGE_SELF, &use) ? 0 : use.ru_majflt; }
    #endif

    #ifdef __linux__
    static size_t ftstore_read(void) { struct rusage use; return getrusage(RUSAGE_THREAD, &use) ? 0 : use.ru_inblock / 8; }
    #else
    #define ftstore_read() 0
    #endif

    #if defined(__linux__) && defined(MREMAP_MAYMOVE) && defined(MADV_HUGEPAGE)
    #define FTSTORE_POPULATE_READ 22  /* which older headers lack */
    static void *ftstore_view(void *start, size_t size) { void *view = mremap(start, 0, size, MREMAP_MAYMOVE); return view == MAP_FAILED ? NULL : view; }
    #define ftstore_drop(view, size) munmap(view, size)
    #define ftstore_map(start, size) madvise(start, size, FTSTORE_POPULATE_READ)
    #define ftstore_huge(start, size, ahead) (void) (madvise(start, size, MADV_HUGEPAGE) || madvise(start, size, ahead ? MADV_SEQUENTIAL : MADV_RANDOM) || ftstore_map(start, 1))
    #else
    #define ftstore_view(start, size) NULL
    #define ftstore_drop(view, size)
    #define ftstore_map(start, size)
    #define ftstore_huge(start, size, ahead)
    #endif
    """
    void ask_for_pages "ftstore_ask" (void *start, size_t size) noexcept nogil
    void *second_view "ftstore_view" (void *start, size_t size) noexcept nogil
    void drop_view "ftstore_drop" (void *view, size_t size) noexcept nogil
    void read_huge_pages "ftstore_huge" (void *start, size_t size, bint ahead) noexcept nogil
    void map_pages "ftstore_map" (void *start, size_t size) noexcept nogil
    bint is_in_memory "ftstore_in_memory" (void *page) noexcept nogil
    size_t pages_read "ftstore_read" () noexcept nogil
    size_t page_faults "ftstore_faults" () noexcept nogil
