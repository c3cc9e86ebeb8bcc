// Functions of how a float is stored. They are integer code, and so exact for subnormals too.

// Whether a value has a mantissa and an exponent.
fn has_exponent_f32(x: f32) -> bool { return isfinite_f32(x) & !iszero_f32(x); }

fn frexp_exponent_f32(x: f32) -> i32 {
    let digits = 32 - i32(countLeadingZeros(significand_f32(x)));
    return select(0, last_place_f32(x) + digits, has_exponent_f32(x));
}

fn frexp_mantissa_f32(x: f32) -> f32 {
    let half_to_one = (bitcast<u32>(f32(significand_f32(x))) & F32_FRACTION_MASK) | 0x3f000000u;
    return where_f32(has_exponent_f32(x), copysign_f32(bitcast<f32>(half_to_one), x), x);
}

// The neighbour of `start` towards `goal`, both as the bits of a format whose sign is `sign_bit`.
fn stepped_bits(start: u32, goal: u32, sign_bit: u32) -> u32 {
    let size = start & ~sign_bit;
    let grows = (((start ^ goal) & sign_bit) == 0u) & ((goal & ~sign_bit) > size);
    let stepped = select(select(start - 1u, start + 1u, grows), (goal & sign_bit) | 1u, size == 0u);
    return select(stepped, goal, (start == goal) | (((start | goal) & ~sign_bit) == 0u));
}

fn nextafter_float32_f32(a: f32, b: f32) -> f32 {
    let bits = stepped_bits(bitcast<u32>(a), bitcast<u32>(b), F32_SIGN_BIT);
    return nan_where_f32(either_isnan_f32(a, b), bitcast<f32>(bits));
}

fn nextafter_float16_f32(a: f32, b: f32) -> f32 {
    let bits = stepped_bits(encode_f16(a), encode_f16(b), 0x8000u);
    return nan_where_f32(either_isnan_f32(a, b), decode_f16(bits));
}

fn nextafter_bfloat16_f32(a: f32, b: f32) -> f32 {
    let bits = stepped_bits(encode_bf16(a), encode_bf16(b), 0x8000u);
    return nan_where_f32(either_isnan_f32(a, b), decode_bf16(bits));
}
