// Arithmetic, comparison and rounding of f32, with PyTorch's results for NaN, infinity and signed zero.
// Compilers may assume that those values never occur, so they are tested and made on the bits.
// Subnormal operands and results may be flushed to zero.

const F32_SIGN_BIT = 0x80000000u;
const F32_INFINITY_BITS = 0x7f800000u;
const F32_NAN_BITS = 0x7fc00000u;
const F32_SMALLEST_NORMAL_BITS = 0x00800000u;
const F32_FRACTION_MASK = 0x007fffffu;

// A compiler that can see a NaN or an infinity being made, or tested for, may drop it under fast math.
// So those bits, and the mask that tests for them, pass through an optimization barrier, `unseen_zero`.
fn infinity_bits() -> u32 { return F32_INFINITY_BITS | unseen_zero(); }
fn nan_bits() -> u32 { return F32_NAN_BITS | unseen_zero(); }
fn infinity_f32() -> f32 { return bitcast<f32>(infinity_bits()); }
fn nan_f32() -> f32 { return bitcast<f32>(nan_bits()); }

fn magnitude_bits_f32(x: f32) -> u32 { return bitcast<u32>(x) & (~F32_SIGN_BIT ^ unseen_zero()); }
fn isnan_f32(x: f32) -> bool { return magnitude_bits_f32(x) > F32_INFINITY_BITS; }
fn isinf_f32(x: f32) -> bool { return magnitude_bits_f32(x) == F32_INFINITY_BITS; }
fn isfinite_f32(x: f32) -> bool { return magnitude_bits_f32(x) < F32_INFINITY_BITS; }
fn iszero_f32(x: f32) -> bool { return magnitude_bits_f32(x) == 0u; }
fn signbit_f32(x: f32) -> bool { return bitcast<u32>(x) >= F32_SIGN_BIT; }
fn either_isnan_f32(a: f32, b: f32) -> bool { return isnan_f32(a) | isnan_f32(b); }
fn flushes_to_zero_f32(x: f32) -> bool { return magnitude_bits_f32(x) < F32_SMALLEST_NORMAL_BITS; }
fn negative_or_nan_f32(x: f32) -> bool { return (bitcast<u32>(x) > F32_SIGN_BIT) | isnan_f32(x); }

// Selects among integers, where fast math cannot drop an arm for being NaN or merge the two zeros.
fn where_f32(condition: bool, a: f32, b: f32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(b), bitcast<u32>(a), condition));
}

fn nan_where_f32(condition: bool, otherwise: f32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(otherwise), nan_bits(), condition));
}

fn infinity_where_f32(condition: bool, otherwise: f32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(otherwise), infinity_bits(), condition));
}

fn negated_where_f32(condition: bool, x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ select(0u, F32_SIGN_BIT, condition));
}

// Gives a finite x below 2^127 back unchanged, but no compiler can reassociate a sum across it.
fn fenced_f32(x: f32) -> f32 { return min(x, 0x1p127f); }

// Optimization barriers: each returns x, but no compiler can tell. They differ so that it cannot equate them.
fn barrier_left_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) | unseen_zero()); }
fn barrier_right_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ unseen_zero()); }

// x * 2^power for a positive normal x, overflowing to infinity and underflowing to zero.
fn scaled_f32(x: f32, power: i32) -> f32 {
    let bits = bitcast<u32>(x);
    let exponent = clamp(i32(bits >> 23u) + power, 0, 255);
    let fraction = select(0u, bits & F32_FRACTION_MASK, (exponent > 0) & (exponent < 255));
    return bitcast<f32>((u32(exponent) << 23u) | fraction);
}

// A finite |x| is significand_f32(x) * 2^last_place_f32(x).
fn significand_f32(x: f32) -> u32 {
    return (bitcast<u32>(x) & F32_FRACTION_MASK) | select(0x00800000u, 0u, flushes_to_zero_f32(x));
}

fn last_place_f32(x: f32) -> i32 { return max(i32(magnitude_bits_f32(x) >> 23u), 1) - 150; }

fn neg_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ F32_SIGN_BIT); }
fn abs_f32(x: f32) -> f32 { return bitcast<f32>(magnitude_bits_f32(x)); }
fn sign_f32(x: f32) -> f32 { return where_f32(iszero_f32(x) | isnan_f32(x), 0.0, copysign_f32(1.0, x)); }

fn copysign_f32(a: f32, b: f32) -> f32 {
    return bitcast<f32>(magnitude_bits_f32(a) | (bitcast<u32>(b) & F32_SIGN_BIT));
}

fn floor_f32(x: f32) -> f32 { return copysign_f32(floor(x), x); }
fn ceil_f32(x: f32) -> f32 { return copysign_f32(ceil(x), x); }
fn round_f32(x: f32) -> f32 { return copysign_f32(round(x), x); }
fn trunc_f32(x: f32) -> f32 { return copysign_f32(trunc(x), x); }

fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f32(a: f32, b: f32) -> f32 { return a * b; }
fn reciprocal_f32(x: f32) -> f32 { return 1.0 / x; }

// GPUs multiply by the reciprocal, which underflows for a divisor above 2^126.
fn div_f32(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, abs(b) > 0x1p126f);
    return (a * scale) / (b * scale);
}

fn sqrt_f32(x: f32) -> f32 {
    return nan_where_f32(negative_or_nan_f32(x), where_f32(iszero_f32(x) | isinf_f32(x), x, sqrt(x)));
}

fn rsqrt_f32(x: f32) -> f32 {
    let magnitude = infinity_where_f32(iszero_f32(x), where_f32(isinf_f32(x), 0.0, inverseSqrt(x)));
    return nan_where_f32(negative_or_nan_f32(x), copysign_f32(magnitude, x));
}

fn eq_f32(a: f32, b: f32) -> bool { return (a == b) & !either_isnan_f32(a, b); }
fn ne_f32(a: f32, b: f32) -> bool { return !eq_f32(a, b); }
fn lt_f32(a: f32, b: f32) -> bool { return (a < b) & !either_isnan_f32(a, b); }
fn le_f32(a: f32, b: f32) -> bool { return (a <= b) & !either_isnan_f32(a, b); }
fn maximum_f32(a: f32, b: f32) -> f32 { return nan_where_f32(either_isnan_f32(a, b), max(a, b)); }
fn minimum_f32(a: f32, b: f32) -> f32 { return nan_where_f32(either_isnan_f32(a, b), min(a, b)); }

// The larger and the smaller of |a| and |b|. NaN counts as the largest.
fn ordered_magnitudes_f32(a: f32, b: f32) -> vec2<f32> {
    let bits = vec2(magnitude_bits_f32(a), magnitude_bits_f32(b));
    return bitcast<vec2<f32>>(vec2(max(bits.x, bits.y), min(bits.x, bits.y)));
}

// The smaller of |a| and |b| over the larger, taking 0 / 0 as 0 and inf / inf as 1.
fn magnitude_ratio_f32(a: f32, b: f32) -> f32 {
    let sides = ordered_magnitudes_f32(a, b);
    let ratio = where_f32(flushes_to_zero_f32(sides.y) | isinf_f32(sides.x), 0.0, div_f32(sides.y, sides.x));
    return where_f32(isinf_f32(sides.y), 1.0, ratio);
}

fn hypot_f32(a: f32, b: f32) -> f32 {
    let sides = ordered_magnitudes_f32(a, b);
    // Scaling keeps the squares within range.
    let power = select(select(0, 80, sides.x < 0x1p-40f), -80, sides.x > 0x1p40f);
    let larger = fenced_f32(sides.x * scaled_f32(1.0, power));
    let smaller = fenced_f32(sides.y * scaled_f32(1.0, power));
    let root = fenced_f32(sqrt(larger * larger + smaller * smaller)) * scaled_f32(1.0, -power);
    return infinity_where_f32(isinf_f32(a) | isinf_f32(b), nan_where_f32(either_isnan_f32(a, b), root));
}

// Exact: long division of the significands, eight bits at a time, in at most 35 iterations.
fn fmod_f32(a: f32, b: f32) -> f32 {
    if (!isfinite_f32(a) | isnan_f32(b) | iszero_f32(b)) {
        return nan_f32();
    }
    if (magnitude_bits_f32(a) < magnitude_bits_f32(b)) {
        return a;
    }
    let divisor = significand_f32(b);
    var rest = significand_f32(a) % divisor;
    for (var places = last_place_f32(a) - last_place_f32(b); places > 0; places -= 8) {
        rest = (rest << u32(min(places, 8))) % divisor;
    }
    // A subnormal result is kept, since floor division depends on whether anything is left.
    let normal = scaled_f32(f32(rest), last_place_f32(b));
    let subnormal = bitcast<f32>(rest << u32(min(last_place_f32(b) + 149, 31)));
    return copysign_f32(where_f32((rest == 0u) | iszero_f32(normal), subnormal, normal), a);
}

// Whether the division that left `rest` rounded its quotient up.
fn truncated_upward_f32(rest: f32, divisor: f32) -> bool {
    return !iszero_f32(rest) & (signbit_f32(rest) != signbit_f32(divisor));
}

fn remainder_f32(a: f32, b: f32) -> f32 {
    let rest = fmod_f32(a, b);
    return where_f32(truncated_upward_f32(rest, b), rest + b, rest);
}

fn floor_divide_f32(a: f32, b: f32) -> f32 {
    let rest = fmod_f32(a, b);
    // Without the remainder the quotient is whole but for rounding error, which is then removed.
    let quotient = div_f32(a - rest, b) - select(0.0, 1.0, truncated_upward_f32(rest, b));
    let below = floor(quotient);
    let whole = below + select(0.0, 1.0, lt_f32(0.5, quotient - below));
    let result = negated_where_f32(signbit_f32(a) != signbit_f32(b), abs_f32(whole));
    return where_f32(iszero_f32(b), a / b, nan_where_f32(isnan_f32(rest), result));
}
