// Ops on c64, held as vec2<f32> (x real, y imaginary). Errors are a few ULP of the result's modulus.
// Branch cuts, infinities and NaN follow Annex G of the C standard, except in mul, div and pow,
// which apply their plain formulas as PyTorch does.

fn complex_f32(re: f32, im: f32) -> vec2<f32> { return vec2(re, im); }
fn real_c64(z: vec2<f32>) -> f32 { return z.x; }
fn imag_c64(z: vec2<f32>) -> f32 { return z.y; }
fn abs_c64(z: vec2<f32>) -> f32 { return hypot_f32(z.x, z.y); }
fn angle_c64(z: vec2<f32>) -> f32 { return atan2_f32(z.y, z.x); }

fn where_c64(condition: bool, a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    return vec2(where_f32(condition, a.x, b.x), where_f32(condition, a.y, b.y));
}

fn isnan_c64(z: vec2<f32>) -> bool { return either_isnan_f32(z.x, z.y); }
fn isinf_c64(z: vec2<f32>) -> bool { return isinf_f32(z.x) | isinf_f32(z.y); }
fn eq_c64(a: vec2<f32>, b: vec2<f32>) -> bool { return eq_f32(a.x, b.x) & eq_f32(a.y, b.y); }
fn ne_c64(a: vec2<f32>, b: vec2<f32>) -> bool { return !eq_c64(a, b); }

fn neg_c64(z: vec2<f32>) -> vec2<f32> { return vec2(neg_f32(z.x), neg_f32(z.y)); }
fn conj_c64(z: vec2<f32>) -> vec2<f32> { return vec2(z.x, neg_f32(z.y)); }
fn over_i_c64(z: vec2<f32>) -> vec2<f32> { return vec2(z.y, neg_f32(z.x)); }
// Optimization barriers; see `barrier_left_f32`.
fn barrier_left_c64(z: vec2<f32>) -> vec2<f32> {
    return vec2(barrier_left_f32(z.x), barrier_left_f32(z.y));
}

fn barrier_right_c64(z: vec2<f32>) -> vec2<f32> {
    return vec2(barrier_right_f32(z.x), barrier_right_f32(z.y));
}

fn add_c64(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return a + b; }
fn sub_c64(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return a - b; }

fn mul_c64(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Smith's method, which never squares the divisor. Both sides are first rotated to make its real part
// the larger.
fn div_c64(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    let steep = magnitude_bits_f32(b.y) > magnitude_bits_f32(b.x);
    let top = where_c64(steep, over_i_c64(a), a);
    let bottom = where_c64(steep, over_i_c64(b), b);
    let slope = div_f32(bottom.y, bottom.x);
    let scale = bottom.x + bottom.y * slope;
    let quotient = vec2(div_f32(top.x + top.y * slope, scale), div_f32(top.y - top.x * slope, scale));
    return where_c64(bool_from_c64(b), quotient, a / abs_f32(b.x));
}

// div_c64 with the constant parts written out: compilers drop a product with zero even if it is NaN.
fn reciprocal_c64(z: vec2<f32>) -> vec2<f32> {
    let steep = magnitude_bits_f32(z.y) > magnitude_bits_f32(z.x);
    let bottom = where_c64(steep, over_i_c64(z), z);
    let slope = div_f32(bottom.y, bottom.x);
    let inverse = 1.0 / (bottom.x + bottom.y * slope);
    let quotient = vec2(inverse, -slope * inverse);
    let rotated = where_c64(steep, over_i_c64(quotient), quotient);
    return where_c64(bool_from_c64(z), rotated, vec2(infinity_f32(), nan_f32()));
}

fn sqrt_c64(z: vec2<f32>) -> vec2<f32> {
    // Scaling keeps |x| + |z| within range.
    let large = max(abs(z.x), abs(z.y)) > 1.0;
    let scaled = z * select(8.0, 0.125, large);
    let major = sqrt_f32(abs_f32(scaled.x) + abs_c64(scaled)) * select(0.25, 2.0, large);
    let minor = where_f32(iszero_f32(major), 0.0, abs_f32(z.y) / (2.0 * major));
    let finite_height = where_c64(signbit_f32(z.x), vec2(minor, major), vec2(major, minor));
    let root = where_c64(isinf_f32(z.y), vec2(infinity_f32()), finite_height);
    return vec2(root.x, copysign_f32(root.y, z.y));
}

fn rsqrt_c64(z: vec2<f32>) -> vec2<f32> { return reciprocal_c64(sqrt_c64(z)); }

// factor * e^x, which may be finite although e^x is not. A zero factor wins even over NaN.
fn times_exp(factor: f32, x: f32) -> f32 {
    let factors = exp_factors(clamp(x, -200.0, 200.0), 0.0);
    let magnitude = scaled_f32(abs(factor) * (2.0 + 2.0 * factors.x), i32(factors.y) - 1);
    let product = nan_where_f32(either_isnan_f32(factor, x), copysign_f32(magnitude, factor));
    return where_f32(flushes_to_zero_f32(factor), factor, product);
}

fn exp_c64(z: vec2<f32>) -> vec2<f32> {
    let sin_cos = sin_and_cos(z.y);
    let limit = where_c64(signbit_f32(z.x), vec2(0.0), vec2(infinity_f32(), nan_f32()));
    let ordinary = vec2(times_exp(sin_cos.y, z.x), times_exp(sin_cos.x, z.x));
    return where_c64(isinf_f32(z.x) & !isfinite_f32(z.y), limit, ordinary);
}

fn log_c64(z: vec2<f32>) -> vec2<f32> {
    let ratio = magnitude_ratio_f32(z.x, z.y);
    let log_modulus = log_f32(ordered_magnitudes_f32(z.x, z.y).x) + 0.5 * log1p_f32(ratio * ratio);
    return vec2(infinity_where_f32(isinf_c64(z), log_modulus), angle_c64(z));
}

fn pow_c64(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    // Zero times the logarithm of zero would be NaN.
    return where_c64(iszero_f32(b.x) & iszero_f32(b.y), vec2(1.0, 0.0), exp_c64(mul_c64(b, log_c64(a))));
}

// (a cosh x, b sinh x), where a zero factor wins even over NaN.
fn times_cosh_and_sinh(a: f32, b: f32, x: f32) -> vec2<f32> {
    let distance = abs_f32(x);
    let odd = where_f32(iszero_f32(x), copysign_f32(0.0, b), b * sinh_f32(distance));
    let near = vec2(a * cosh_f32(distance), odd);
    let far = vec2(times_exp(0.5 * a, distance), times_exp(0.5 * b, distance));
    let products = where_c64(lt_f32(distance, 20.0), near, far);
    return vec2(products.x, negated_where_f32(signbit_f32(x), products.y));
}

fn sinh_c64(z: vec2<f32>) -> vec2<f32> {
    let sin_cos = sin_and_cos(z.y);
    let products = times_cosh_and_sinh(sin_cos.x, sin_cos.y, z.x);
    return vec2(infinity_where_f32(isinf_f32(z.x) & !isfinite_f32(z.y), products.y), products.x);
}

fn cosh_c64(z: vec2<f32>) -> vec2<f32> {
    let sin_cos = sin_and_cos(z.y);
    let products = times_cosh_and_sinh(sin_cos.y, sin_cos.x, z.x);
    return vec2(infinity_where_f32(isinf_f32(z.x) & !isfinite_f32(z.y), products.x), products.y);
}

// (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), whose divisor cannot cancel.
fn tanh_c64(z: vec2<f32>) -> vec2<f32> {
    let sin_cos = sin_and_cos(z.y);
    let rise = sinh_f32(z.x);
    let near = vec2(rise * cosh_f32(z.x), sin_cos.x * sin_cos.y) / (rise * rise + sin_cos.y * sin_cos.y);
    let far = vec2(copysign_f32(1.0, z.x), times_exp(4.0 * sin_cos.x * sin_cos.y, -2.0 * abs_f32(z.x)));
    let ordinary = where_c64(lt_f32(20.0, abs_f32(z.x)) & isfinite_f32(z.y), far, near);
    let result = where_c64(isinf_f32(z.x), vec2(far.x, copysign_f32(0.0, far.y)), ordinary);
    return vec2(where_f32(iszero_f32(z.x), z.x, result.x), where_f32(iszero_f32(z.y), z.y, result.y));
}

fn sin_c64(z: vec2<f32>) -> vec2<f32> { return sinh_c64(z.yx).yx; }
fn cos_c64(z: vec2<f32>) -> vec2<f32> { return cosh_c64(over_i_c64(z)); }
fn tan_c64(z: vec2<f32>) -> vec2<f32> { return tanh_c64(z.yx).yx; }

fn sigmoid_c64(z: vec2<f32>) -> vec2<f32> {
    // In the left half-plane e^-z may overflow, so e^z / (1 + e^z) stands in.
    let left = signbit_f32(z.x) & isfinite_f32(z.y);
    let decay = exp_c64(where_c64(left, z, neg_c64(z)));
    let inverse = reciprocal_c64(vec2(1.0 + decay.x, decay.y));
    return where_c64(left, mul_c64(decay, inverse), inverse);
}

fn exp2_c64(z: vec2<f32>) -> vec2<f32> { return exp_c64(z * F32_LN_2); }
fn log2_c64(z: vec2<f32>) -> vec2<f32> { return log_c64(z) * F32_LOG2_E; }
fn log10_c64(z: vec2<f32>) -> vec2<f32> { return log_c64(z) * 0.4342944819032518; }

fn expm1_c64(z: vec2<f32>) -> vec2<f32> {
    let whole = exp_c64(z);
    let half_sine = sin_f32(0.5 * z.y);
    let versine = fenced_f32(2.0 * half_sine * half_sine);
    let near = expm1_f32(z.x) * fenced_f32(1.0 - versine) - versine;
    return vec2(where_f32(lt_f32(abs_f32(z.x), 1.0), near, whole.x - 1.0), whole.y);
}

fn log1p_c64(z: vec2<f32>) -> vec2<f32> {
    let whole = log_c64(vec2(1.0 + z.x, z.y));
    let near = 0.5 * log1p_f32(z.x * (2.0 + z.x) + z.y * z.y);
    return vec2(where_f32(lt_f32(abs_c64(z), 0.5), near, whole.x), whole.y);
}

// The real parts of asin z and of acos z, and the imaginary part of asin z. These are Kahan's products of
// sqrt(1 - z) and sqrt(1 + z), which never cancel. Far out, where they would overflow, asin is a logarithm.
fn inverse_sine_parts(z: vec2<f32>) -> vec3<f32> {
    let below = sqrt_c64(vec2(1.0 - z.x, neg_f32(z.y)));
    let above = sqrt_c64(vec2(1.0 + z.x, z.y));
    let far = isinf_c64(z) | lt_f32(0x1p14f, abs_c64(z));
    let height = abs_f32(z.y);
    let sine = atan2_f32(z.x, where_f32(far, height, abs_f32(below.x * above.x - below.y * above.y)));
    let cosine = where_f32(far, atan2_f32(height, z.x), 2.0 * atan2_f32(below.x, above.x));
    let rise = where_f32(far, log_c64(z).x + F32_LN_2, asinh_f32(below.x * above.y - below.y * above.x));
    let angles = where_c64(iszero_f32(z.x), vec2(z.x, 1.5707964), vec2(sine, cosine));
    return vec3(angles, copysign_f32(rise, z.y));
}

fn asin_c64(z: vec2<f32>) -> vec2<f32> { return inverse_sine_parts(z).xz; }
fn acos_c64(z: vec2<f32>) -> vec2<f32> { return conj_c64(inverse_sine_parts(z).yz); }
fn asinh_c64(z: vec2<f32>) -> vec2<f32> { return asin_c64(z.yx).yx; }

fn acosh_c64(z: vec2<f32>) -> vec2<f32> {
    let parts = inverse_sine_parts(z);
    return vec2(abs_f32(parts.z), copysign_f32(parts.y, z.y));
}

fn atanh_c64(z: vec2<f32>) -> vec2<f32> {
    let width = abs_f32(z.x);
    let gap = 1.0 - width;
    let to_pole = hypot_f32(gap, z.y);
    let ordinary = 0.25 * log1p_f32(4.0 * width / (gap * gap + z.y * z.y));
    let growth = where_f32(lt_f32(to_pole, 0x1p-30f), 0.5 * (F32_LN_2 - log_f32(to_pole)), ordinary);
    let near = vec2(growth, 0.5 * atan2_f32(2.0 * z.y, gap * (1.0 + width) - z.y * z.y));
    let half_pi = nan_where_f32(isnan_f32(z.y), 1.5707964);
    let far = vec2(where_f32(isinf_c64(z), 0.0, reciprocal_c64(z).x), half_pi);
    let parts = where_c64(isinf_c64(z) | lt_f32(0x1p26f, abs_c64(z)), far, near);
    return vec2(where_f32(iszero_f32(z.x), z.x, copysign_f32(parts.x, z.x)), copysign_f32(parts.y, z.y));
}

fn atan_c64(z: vec2<f32>) -> vec2<f32> { return atanh_c64(z.yx).yx; }
