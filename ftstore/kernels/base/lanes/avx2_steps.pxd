cdef extern from "immintrin.h" nogil:
    ctypedef struct Floats "__m256":
        pass
    ctypedef struct Ints "__m256i":
        pass
    ctypedef struct Doubles "__m256d":
        pass
    ctypedef struct Four "__m128":
        pass
    ctypedef struct Bytes "__m256i":
        pass
    ctypedef struct Quarter "__m128i":
        pass

    Floats read_floats "_mm256_loadu_ps" (const void *source)
    void store_floats "_mm256_storeu_ps" (float *target, Floats values)
    Floats same_floats "_mm256_set1_ps" (float value)
    Floats plus "_mm256_add_ps" (Floats left, Floats right)
    Floats times "_mm256_mul_ps" (Floats left, Floats right)
    Floats to_floats "_mm256_cvtepi32_ps" (Ints values)
    Ints read_ints "_mm256_loadu_si256" (const void *source)
    void write_ints "_mm256_storeu_si256" (void *target, Ints values)
    Ints same_ints "_mm256_set1_epi32" (int value)
    Ints plus_ints "_mm256_add_epi32" (Ints left, Ints right)
    Ints common_bits "_mm256_and_si256" (Ints left, Ints right)
    Ints differing_bits "_mm256_xor_si256" (Ints left, Ints right)
    Ints mix_low_bytes "_mm256_unpacklo_epi8" (Ints left, Ints right)
    Ints mix_high_bytes "_mm256_unpackhi_epi8" (Ints left, Ints right)

    Ints shift_down "_mm256_srli_epi32" (Ints values, int bits)
    Ints widen_signed "_mm256_cvtepi8_epi32" (Quarter values)
    Ints widen "_mm256_cvtepu8_epi32" (Quarter values)
    Four four_of "_mm256_extractf128_ps" (Floats values, int which)
    Four add_fours "_mm_add_ps" (Four left, Four right)
    void store_four "_mm_storeu_ps" (float *target, Four values)
    Quarter quarter_of "_mm256_extracti128_si256" (Ints values, int which)
    Quarter add_quarters "_mm_add_epi32" (Quarter left, Quarter right)
    void store_quarter "_mm_storeu_si128" (void *target, Quarter values)
    Quarter load_eight "_mm_loadl_epi64" (const void *source)
    Ints repeat_longs "_mm256_set_epi64x" (long long d, long long c, long long b, long long a)
    Ints look_up "_mm256_shuffle_epi8" (Ints table, Ints indexes)
    Ints eight_ints "_mm256_setr_epi32" (int a, int b, int c, int d, int e, int f, int g, int h)
    Ints pick_ints "_mm256_permutevar8x32_epi32" (Ints values, Ints indexes)
    Ints mix_low_longs "_mm256_unpacklo_epi64" (Ints left, Ints right)
    Ints mix_high_longs "_mm256_unpackhi_epi64" (Ints left, Ints right)
    Ints widen_shorts "_mm256_cvtepu16_epi32" (Quarter values)
    Ints byte_products "_mm256_maddubs_epi16" (Ints unsigned_bytes, Ints signed_bytes)
    Ints short_products "_mm256_madd_epi16" (Ints left, Ints right)
    Ints plus_shorts "_mm256_add_epi16" (Ints left, Ints right)
    Ints mix_low_ints "_mm256_unpacklo_epi32" (Ints left, Ints right)
    Ints mix_high_ints "_mm256_unpackhi_epi32" (Ints left, Ints right)
    Ints shift_up "_mm256_slli_epi32" (Ints values, int bits)
    Ints choose "_mm256_blendv_epi8" (Ints left, Ints right, Ints top_bits)
    Quarter load_quarter "_mm_loadu_si128" (const void *source)
    Ints same_quarters "_mm256_broadcastsi128_si256" (Quarter values)
    Ints as_first_quarter "_mm256_castsi128_si256" (Quarter values)
    Ints with_quarter "_mm256_inserti128_si256" (Ints values, Quarter quarter, int which)
    Floats compare "_mm256_cmp_ps" (Floats left, Floats right, int how)
    unsigned int sign_bits "_mm256_movemask_ps" (Floats values)
    Bytes load_bytes "_mm256_loadu_si256" (const void *source)
    Bytes same_bytes "_mm256_set1_epi8" (char value)
    Bytes equal_bytes "_mm256_cmpeq_epi8" (Bytes left, Bytes right)
    unsigned int byte_signs "_mm256_movemask_epi8" (Bytes values)
    int count_ones "_mm_popcnt_u32" (unsigned int bits)
    Doubles same_doubles "_mm256_set1_pd" (double value)
    Floats as_floats "_mm256_castpd_ps" (Doubles values)
    Floats blend "_mm256_blend_ps" (Floats left, Floats right, int from_right)
    enum: AT_LEAST "_CMP_GE_OQ"
