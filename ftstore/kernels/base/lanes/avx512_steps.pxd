cdef extern from "immintrin.h" nogil:
    ctypedef struct Floats "__m512":
        pass
    ctypedef struct Ints "__m512i":
        pass
    ctypedef struct Four "__m128":
        pass
    ctypedef struct Bytes "__m256i":
        pass
    ctypedef struct Quarter "__m128i":
        pass
    ctypedef unsigned long long Mask "__mmask64"

    Floats load_floats "_mm512_loadu_ps" (const void *source)
    void store_floats "_mm512_storeu_ps" (float *target, Floats values)
    Floats same_floats "_mm512_set1_ps" (float value)
    Floats plus "_mm512_add_ps" (Floats left, Floats right)
    Floats times "_mm512_mul_ps" (Floats left, Floats right)
    Floats to_floats "_mm512_cvtepi32_ps" (Ints values)
    Ints load_ints "_mm512_loadu_si512" (const void *source)
    void store_ints "_mm512_storeu_si512" (void *target, Ints values)
    Ints same_ints "_mm512_set1_epi32" (int value)
    Ints plus_ints "_mm512_add_epi32" (Ints left, Ints right)
    Ints common_bits "_mm512_and_si512" (Ints left, Ints right)
    Ints mix_low_bytes "_mm512_unpacklo_epi8" (Ints left, Ints right)
    Ints mix_high_bytes "_mm512_unpackhi_epi8" (Ints left, Ints right)

    Ints shift_down "_mm512_srli_epi32" (Ints values, int bits)
    Ints widen_signed "_mm512_cvtepi8_epi32" (Quarter values)
    Ints widen "_mm512_cvtepu8_epi32" (Quarter values)
    Four four_of "_mm512_extractf32x4_ps" (Floats values, int which)
    Four add_fours "_mm_add_ps" (Four left, Four right)
    void store_four "_mm_storeu_ps" (float *target, Four values)
    Quarter quarter_of "_mm512_extracti32x4_epi32" (Ints values, int which)
    Quarter add_quarters "_mm_add_epi32" (Quarter left, Quarter right)
    void store_quarter "_mm_storeu_si128" (void *target, Quarter values)
    Quarter load_quarter "_mm_loadu_si128" (const void *source)
    Ints either_bits "_mm512_or_si512" (Ints left, Ints right)
    Ints pick_bytes "_mm512_permutexvar_epi8" (Ints indexes, Ints values)
    Ints add_byte_products "_mm512_dpbusd_epi32" (Ints sums, Ints unsigned_bytes, Ints signed_bytes)
    Ints mix_low_ints "_mm512_unpacklo_epi32" (Ints left, Ints right)
    Ints mix_high_ints "_mm512_unpackhi_epi32" (Ints left, Ints right)
    Ints mix_low_longs "_mm512_unpacklo_epi64" (Ints left, Ints right)
    Ints mix_high_longs "_mm512_unpackhi_epi64" (Ints left, Ints right)
    Ints mix_low_shorts "_mm512_unpacklo_epi16" (Ints left, Ints right)
    Ints mix_high_shorts "_mm512_unpackhi_epi16" (Ints left, Ints right)
    Floats as_floats "_mm512_castsi512_ps" (Ints values)
    Ints as_first_quarter "_mm512_castsi128_si512" (Quarter values)
    Ints with_quarter "_mm512_inserti32x4" (Ints values, Quarter quarter, int which)
    Ints load_some_bytes "_mm512_maskz_loadu_epi8" (Mask which, const void *source)
    Mask top_bits "_mm512_movepi8_mask" (Ints values)
    Mask other_bits "_knot_mask64" (Mask bits)
    Ints choose "_mm512_mask_blend_epi8" (Mask from_right, Ints left, Ints right)
    Ints look_up_some "_mm512_mask2_permutex2var_epi8" (Ints low, Ints indexes, Mask which, Ints high)
    unsigned int compare "_mm512_cmp_ps_mask" (Floats left, Floats right, int how)
    Bytes load_bytes "_mm256_loadu_si256" (const void *source)
    Bytes same_bytes "_mm256_set1_epi8" (char value)
    Bytes equal_bytes "_mm256_cmpeq_epi8" (Bytes left, Bytes right)
    unsigned int byte_signs "_mm256_movemask_epi8" (Bytes values)
    int count_ones "_mm_popcnt_u32" (unsigned int bits)
    enum: AT_LEAST "_CMP_GE_OQ"
