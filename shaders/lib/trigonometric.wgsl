// Circular functions of f32 and their inverses, within 4 ULP for every finite argument.
// The fitted polynomials minimise the largest relative error of the function that they serve.

const F32_PI = 3.141592653589793f;
const F32_HALF_PI = 1.5707963267948966f;

// Four words of the binary expansion of 2 / pi; word 0 is the one before the point. They are chosen by
// `select` because an array in memory makes this function several times slower to compile.
fn two_over_pi_words(first: u32) -> vec4<u32> {
    let low = vec4(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
    let high = vec4(0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
    let early = select(low, vec4(low.yzw, high.x), first == 1u);
    let late = select(vec4(low.zw, high.xy), vec4(low.w, high.xyz), first == 3u);
    return select(select(early, late, first >= 2u), high, first == 4u);
}

// Payne and Hanek's reduction. Earlier bits of 2 / pi add only whole revolutions to the product, and later
// ones are too small to matter, so 96 bits are enough.
fn quarter_turns_of_large(a: f32) -> vec2<f32> {
    let start = u32(last_place_f32(a) + 30);
    let words = two_over_pi_words(start >> 5u);
    let shift = start & 31u;
    let middle_bits = (words.xyz << vec3(shift)) | ((words.yzw >> vec3(1u)) >> vec3(31u - shift));
    let significand = significand_f32(a);
    let outer = vec2(wide_product_u32(significand, middle_bits.z).y, significand * middle_bits.x);
    let revolutions = add_i64(outer, wide_product_u32(significand, middle_bits.y)); // in units of 2^-64
    let offset = f32_from_i64(shifted_left_u64(revolutions, 2u)) * 0x1p-64f;
    let half_pi = vec2(0x1.922p+0f, -4.454455e-6);
    let r = extended_rounded(extended_product(extended_split(offset), half_pi));
    return vec2(r, f32((revolutions.y + 0x20000000u) >> 30u));
}

// (r, k) such that |x| = r + k * pi / 2 modulo 2 pi, with |r| at most about pi / 4.
fn quarter_turns_of(x: f32) -> vec2<f32> {
    let a = abs_f32(x);
    if (a > 6400.0) {
        return quarter_turns_of_large(a);
    }
    // Cody and Waite's reduction: k and the first three parts of pi / 2 have 12 bits, so products are exact.
    let k = round(a * 0.6366197723675814);
    let coarse = fenced_f32(fenced_f32(a - k * 0x1.922p+0f) + k * 0x1.2aep-18f);
    return vec2(fenced_f32(fenced_f32(coarse + k * 0x1.deap-31f) - k * 6.223372e-14), k);
}

// (sin x, cos x), both fitted on [-0.8, 0.8].
fn sin_and_cos(x: f32) -> vec2<f32> {
    let reduced = quarter_turns_of(x);
    let r = reduced.x;
    let z = r * r;
    let sine = r + r * z * (-0.16666654 + z * (0.008332098 + z * -0.00019506023));
    let cosine = 1.0 + z * (-0.5 + z * (0.041666646 + z * (-0.0013887291 + z * 2.4428646e-5)));
    let quadrant = i32(reduced.y);
    let swapped = (quadrant & 1) != 0;
    let lower_half = ((quadrant & 2) != 0) != signbit_f32(x);
    let rotated_sine = negated_where_f32(lower_half, select(sine, cosine, swapped));
    let rotated_cosine = negated_where_f32(((quadrant + 1) & 2) != 0, select(cosine, sine, swapped));
    let undefined = !isfinite_f32(x);
    return vec2(nan_where_f32(undefined, rotated_sine), nan_where_f32(undefined, rotated_cosine));
}

fn sin_f32(x: f32) -> f32 { return sin_and_cos(x).x; }
fn cos_f32(x: f32) -> f32 { return sin_and_cos(x).y; }

fn tan_f32(x: f32) -> f32 {
    let both = sin_and_cos(x);
    return nan_where_f32(!isfinite_f32(x), where_f32(iszero_f32(x), x, both.x / both.y));
}

// asin(a) up to 1/2, where it is fitted. Above that, acos(a) / 2, which is asin(sqrt((1 - a) / 2)).
fn asin_reduced(a: f32) -> f32 {
    let z = select(a * a, 0.5 * fenced_f32(1.0 - a), a > 0.5);
    let s = select(a, sqrt(z), a > 0.5);
    let high = 0.04547591 + z * (0.024152815 + z * 0.042210512);
    return fenced_f32(s + s * z * (0.16666754 + z * (0.07495253 + z * high)));
}

fn asin_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    let angle = asin_reduced(a);
    return nan_where_f32(!le_f32(a, 1.0), copysign_f32(select(angle, F32_HALF_PI - 2.0 * angle, a > 0.5), x));
}

fn acos_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    let angle = asin_reduced(a);
    let outer = select(2.0 * angle, F32_PI - 2.0 * angle, x < 0.0);
    return nan_where_f32(!le_f32(a, 1.0), select(F32_HALF_PI - copysign_f32(angle, x), outer, a > 0.5));
}

fn atan_f32(x: f32) -> f32 { return atan2_f32(x, 1.0); }

fn atan2_f32(y: f32, x: f32) -> f32 {
    let t = magnitude_ratio_f32(y, x);
    let z = t * t;
    let high = -0.07581154 + z * (0.04356009 + z * (-0.016585084 + z * 0.002975537));
    let series = -0.33333167 + z * (0.19994147 + z * (-0.14214285 + z * (0.10679223 + z * high)));
    let octant = fenced_f32(t + t * z * series); // fitted on [0, 1]
    let quadrant = select(octant, F32_HALF_PI - octant, magnitude_bits_f32(y) > magnitude_bits_f32(x));
    let angle = select(quadrant, F32_PI - quadrant, signbit_f32(x));
    return nan_where_f32(either_isnan_f32(y, x), copysign_f32(angle, y));
}
