from ftstore.kernels.base.lanes.avx512_steps cimport Ints

cdef extern from "immintrin.h" nogil:
    ctypedef unsigned long long Mask "__mmask64"

    Ints load_some_bytes "_mm512_maskz_loadu_epi8" (Mask which, const void *source)
    Mask top_bits "_mm512_movepi8_mask" (Ints values)
    Mask other_bits "_knot_mask64" (Mask bits)
    Ints look_up_some "_mm512_mask2_permutex2var_epi8" (Ints low, Ints indexes, Mask which, Ints high)
    Ints pick_bytes "_mm512_permutexvar_epi8" (Ints indexes, Ints values)
    Ints mix_low_bytes "_mm512_unpacklo_epi8" (Ints left, Ints right)
    Ints mix_high_bytes "_mm512_unpackhi_epi8" (Ints left, Ints right)
    Ints mix_low_shorts "_mm512_unpacklo_epi16" (Ints left, Ints right)
    Ints mix_high_shorts "_mm512_unpackhi_epi16" (Ints left, Ints right)
