cdef extern from "immintrin.h" nogil:
    ctypedef struct Lanes "__m512i":
        pass
    ctypedef unsigned long long Mask "__mmask64"

    Lanes zero_lanes "_mm512_setzero_si512" ()
    Lanes repeat_int "_mm512_set1_epi32" (int value)
    Lanes load_lanes "_mm512_loadu_si512" (const void *source)
    Lanes load_some_bytes "_mm512_maskz_loadu_epi8" (Mask which, const void *source)
    void store_lanes "_mm512_storeu_si512" (void *target, Lanes values)
    Mask top_bits "_mm512_movepi8_mask" (Lanes values)
    Lanes look_up_some "_mm512_mask2_permutex2var_epi8" (Lanes low, Lanes indexes, Mask which, Lanes high)
    Lanes pick_ints "_mm512_permutex2var_epi32" (Lanes low, Lanes indexes, Lanes high)
    Mask other_bits "_knot_mask64" (Mask bits)
    Lanes add_ints "_mm512_add_epi32" (Lanes left, Lanes right)
    Lanes add_byte_products "_mm512_dpbusd_epi32" (Lanes sums, Lanes unsigned_bytes, Lanes signed_bytes)
