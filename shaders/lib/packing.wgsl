// Conversions to and from the types narrower than a word. Floats round to nearest even, overflow to
// infinity and keep NaN and subnormals. Encoding is integer code, as drivers differ on all of those.
// An encoded value is the low 16 bits of a word; a pair is the low and then the high 16 bits.

// value / 2^count, for a value of at most 2^31 and a count from 1 to 31.
fn shifted_to_nearest_even(value: u32, count: u32) -> u32 {
    return (value + ((1u << (count - 1u)) - 1u) + ((value >> count) & 1u)) >> count;
}

fn encode_f16(x: f32) -> u32 {
    let bits = magnitude_bits_f32(x);
    let is_normal = bits >= 0x38800000u; // 2^-14
    let unrounded = select(significand_f32(x), bits - (112u << 23u), is_normal);
    let dropped = u32(clamp(-24 - last_place_f32(x), 13, 31));
    let magnitude = select(min(shifted_to_nearest_even(unrounded, dropped), 0x7c00u), 0x7e00u, isnan_f32(x));
    return magnitude | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn decode_f16(word: u32) -> f32 { return unpack2x16float(word).x; }
fn narrow_f16(x: f32) -> f32 { return decode_f16(encode_f16(x)); }

// `unpack2x16float` may flush subnormals, which the scales of quantized weights often are. So the bits are
// also read as a count of 2^-24. That is exact for a subnormal, and no larger than any other value.
fn decode_f16_scale(word: u32) -> f32 {
    let unit = bitcast<f32>(((word << 16u) & F32_SIGN_BIT) | 0x33800000u);
    let subnormal = f32(bitcast<i32>(word & 0x7fffu)) * unit;
    return bitcast<f32>(max(bitcast<u32>(decode_f16(word)), bitcast<u32>(subnormal)));
}

fn encode_bf16(x: f32) -> u32 {
    let magnitude = select(shifted_to_nearest_even(magnitude_bits_f32(x), 16u), 0x7fc0u, isnan_f32(x));
    return magnitude | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn decode_bf16(word: u32) -> f32 { return bitcast<f32>(word << 16u); }
fn narrow_bf16(x: f32) -> f32 { return decode_bf16(encode_bf16(x)); }

fn narrow_i16(x: i32) -> i32 { return (x << 16u) >> 16u; }
fn narrow_i8(x: i32) -> i32 { return (x << 24u) >> 24u; }
fn narrow_u8(x: i32) -> i32 { return x & 0xff; }
