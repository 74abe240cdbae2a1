cdef extern from "arm_neon.h" nogil:
    ctypedef struct FourFloats "float32x4_t":
        pass
    ctypedef struct FourInts "int32x4_t":
        pass
    ctypedef struct FourUnsigned "uint32x4_t":
        pass
    ctypedef struct TwoUnsigned "uint32x2_t":
        pass
    ctypedef struct Shorts "int16x8_t":
        pass
    ctypedef struct FourShorts "int16x4_t":
        pass
    ctypedef struct UnsignedShorts "uint16x8_t":
        pass
    ctypedef struct Bytes "uint8x16_t":
        pass
    ctypedef struct SignedBytes "int8x16_t":
        pass
    ctypedef struct EightBytes "uint8x8_t":
        pass
    ctypedef struct EightSignedBytes "int8x8_t":
        pass
    ctypedef struct FourRegisters "uint8x16x4_t":
        Bytes val[4]

    # Memory is read and written as bytes, which may be unaligned and of any type.
    Bytes read "vld1q_u8" (const void *source)
    FourRegisters read_and_deal "vld4q_u8" (const void *source)
    EightBytes read_eight "vld1_u8" (const void *source)
    EightSignedBytes read_eight_signed "vld1_s8" (const void *source)
    FourRegisters read_table "vld1q_u8_x4" (const void *source)
    void write "vst1q_u8" (void *target, Bytes values)
    void write_floats "vst1q_f32" (float *target, FourFloats values)

    # These take no instruction.
    FourFloats bytes_as_floats "vreinterpretq_f32_u8" (Bytes values)
    FourInts bytes_as_ints "vreinterpretq_s32_u8" (Bytes values)
    Bytes ints_as_bytes "vreinterpretq_u8_s32" (FourInts values)
    SignedBytes ints_as_signed_bytes "vreinterpretq_s8_s32" (FourInts values)
    FourInts unsigned_as_ints "vreinterpretq_s32_u32" (FourUnsigned values)
    Shorts unsigned_as_shorts "vreinterpretq_s16_u16" (UnsignedShorts values)
    EightBytes low_bytes "vget_low_u8" (Bytes values)
    FourShorts low_shorts "vget_low_s16" (Shorts values)

    FourFloats repeat_float "vdupq_n_f32" (float value)
    FourFloats add_floats "vaddq_f32" (FourFloats left, FourFloats right)
    FourFloats multiply_floats "vmulq_f32" (FourFloats left, FourFloats right)
    FourFloats convert "vcvtq_f32_s32" (FourInts values)
    FourUnsigned at_least "vcgeq_f32" (FourFloats left, FourFloats right)

    FourInts repeat_int "vdupq_n_s32" (int value)
    FourInts add_ints "vaddq_s32" (FourInts left, FourInts right)
    FourInts add_neighbours "vpaddq_s32" (FourInts left, FourInts right)
    FourInts and_ints "vandq_s32" (FourInts left, FourInts right)
    FourInts add_products "vdotq_s32" (FourInts sums, SignedBytes left, SignedBytes right)
    int total "vaddvq_s32" (FourInts values)
    TwoUnsigned two_of "vcreate_u32" (unsigned long long both)
    FourUnsigned four_of "vcombine_u32" (TwoUnsigned low, TwoUnsigned high)
    FourInts shift_up "vshlq_s32" (FourInts values, FourInts bits)

    Shorts widen_signed_bytes "vmovl_s8" (EightSignedBytes values)
    UnsignedShorts widen_bytes "vmovl_u8" (EightBytes values)
    FourInts widen_shorts "vmovl_s16" (FourShorts values)
    FourInts widen_high_shorts "vmovl_high_s16" (Shorts values)
    UnsignedShorts repeat_short "vdupq_n_u16" (unsigned short value)
    UnsignedShorts add_eight_bytes "vaddw_u8" (UnsignedShorts sums, EightBytes values)
    UnsignedShorts add_high_bytes "vaddw_high_u8" (UnsignedShorts sums, Bytes values)

    Bytes repeat_byte "vdupq_n_u8" (unsigned char value)
    Bytes join_bytes "vcombine_u8" (EightBytes low, EightBytes high)
    Bytes add_bytes "vaddq_u8" (Bytes left, Bytes right)
    Bytes and_bytes "vandq_u8" (Bytes left, Bytes right)
    Bytes look_up "vqtbl1q_u8" (Bytes table, Bytes indexes)
    Bytes share_bits "vtstq_u8" (Bytes left, Bytes right)
    Bytes choose "vbslq_u8" (Bytes from_left, Bytes left, Bytes right)
    Bytes mix_low "vzip1q_u8" (Bytes left, Bytes right)
    Bytes mix_high "vzip2q_u8" (Bytes left, Bytes right)
    Bytes look_up_in_four "vqtbl4q_u8" (FourRegisters table, Bytes places)
    Bytes or_not "vornq_u8" (Bytes left, Bytes right)
    Bytes shift_down "vshrq_n_u8" (Bytes values, int bits)
    Bytes equal_bytes "vceqq_u8" (Bytes left, Bytes right)
    Bytes lesser_bytes "vminq_u8" (Bytes left, Bytes right)
    unsigned char least_byte "vminvq_u8" (Bytes values)
