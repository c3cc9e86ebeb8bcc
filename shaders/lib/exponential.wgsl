// Exponentials, logarithms, powers and hyperbolic functions of f32, within 4 ULP.
// WGSL's own are loose for large arguments and undefined at the edges, so none of them is used.
// The fitted polynomials minimise the largest relative error of the function that they serve.

const F32_LN_2 = 0.6931471805599453f;
const F32_LOG2_E = 1.4426950408889634f;

// (e^r - 1 - r) / r^2, fitted on [-0.35, 0.35].
fn exp_curvature(r: f32) -> f32 {
    let high = 0.008333208 + r * (0.0013933562 + r * 0.00019944267);
    return 0.5 + r * (0.16666667 + r * (0.04166648 + r * high));
}

// (q, n) such that e^(x + extra) = (1 + q) * 2^n, for |x| below 350 and |extra| below 1.
fn exp_factors(x: f32, extra: f32) -> vec2<f32> {
    let n = round((x + extra) * F32_LOG2_E);
    // The first part of ln 2 has 15 bits, so its product with n is exact.
    let r = fenced_f32(fenced_f32(x - n * 0x1.62e4p-1f) + (extra - n * 1.4286068e-6));
    return vec2(fenced_f32(r + r * r * exp_curvature(r)), n);
}

// e^x * 2^power, for any x but NaN.
fn exp_scaled(x: f32, power: i32) -> f32 {
    let factors = exp_factors(clamp(x, -200.0, 200.0), 0.0);
    return scaled_f32(1.0 + factors.x, i32(factors.y) + power);
}

fn exp_f32(x: f32) -> f32 { return nan_where_f32(isnan_f32(x), exp_scaled(x, 0)); }

fn exp2_f32(x: f32) -> f32 {
    let bounded = clamp(x, -200.0, 200.0);
    let n = round(bounded);
    let r = fenced_f32(bounded - n) * F32_LN_2;
    return nan_where_f32(isnan_f32(x), scaled_f32(1.0 + fenced_f32(r + r * r * exp_curvature(r)), i32(n)));
}

fn expm1_f32(x: f32) -> f32 {
    let factors = exp_factors(clamp(x, -20.0, 200.0), 0.0);
    let scale = scaled_f32(1.0, i32(factors.y));
    let moderate = scale * factors.x + fenced_f32(scale - 1.0);
    let result = where_f32(x > 20.0, scaled_f32(1.0 + factors.x, i32(factors.y)), moderate);
    return nan_where_f32(isnan_f32(x), copysign_f32(result, x));
}

// (f, n) such that |x| = (1 + f) * 2^n, with 1 + f between sqrt(1/2) and sqrt(2).
fn log_factors(x: f32) -> vec2<f32> {
    let significand = bitcast<i32>(f32(i32(significand_f32(x))));
    let n = (significand - 0x3f3504f3) >> 23u;
    return vec2(fenced_f32(bitcast<f32>(significand - (n << 23u)) - 1.0), f32(n + last_place_f32(x)));
}

// ln(1 + f) = 2 atanh(s), arranged so that the division's error reaches only the smaller term.
fn log1p_reduced(f: f32) -> f32 {
    let s = f / (2.0 + f);
    let z = s * s;
    let series = z * (0.66666776 + z * (0.39977553 + z * 0.29872137)); // fitted for z in [0, 0.0295]
    return fenced_f32(f - s * (f - series));
}

fn log_with_edges(x: f32, ordinary: f32) -> f32 {
    let unbounded = infinity_where_f32(iszero_f32(x) | isinf_f32(x), ordinary);
    return nan_where_f32(negative_or_nan_f32(x), negated_where_f32(iszero_f32(x), unbounded));
}

fn log_f32(x: f32) -> f32 {
    let factors = log_factors(x);
    return log_with_edges(x, factors.y * F32_LN_2 + log1p_reduced(factors.x));
}

fn log2_f32(x: f32) -> f32 {
    let factors = log_factors(x);
    return log_with_edges(x, factors.y + log1p_reduced(factors.x) * F32_LOG2_E);
}

fn log10_f32(x: f32) -> f32 {
    let factors = log_factors(x);
    // log10(2) comes in two parts so that powers of ten give whole numbers.
    let small = fenced_f32(factors.y * 4.605039e-6 + log1p_reduced(factors.x) * 0.4342944819032518);
    return log_with_edges(x, factors.y * 0x1.344p-2f + small);
}

fn log1p_f32(x: f32) -> f32 {
    let sum = 1.0 + x;
    let factors = log_factors(sum);
    let near_one = factors.y == 0.0;
    let rounded_away = select((x - fenced_f32(fenced_f32(sum) - 1.0)) / sum, 0.0, near_one | (x > 0x1p24f));
    let small = log1p_reduced(select(factors.x, x, near_one)) + rounded_away;
    return copysign_f32(log_with_edges(sum, factors.y * F32_LN_2 + small), x);
}

// log2 |x| in extended precision, by the series of atanh.
fn extended_log2(x: f32) -> vec2<f32> {
    let factors = log_factors(x);
    let f = factors.x;
    let divisor = extended_sum(2.0, vec2(f, 0.0));
    let head = extended_head(f / (2.0 + f));
    let s = vec2(head, fenced_f32(fenced_f32(f - head * divisor.x) - head * divisor.y) / (2.0 + f));
    let square = extended_product(s, s);
    let z = extended_rounded(square);
    let beyond_third = z * (1.0 / 5.0 + z * (1.0 / 7.0 + z * (1.0 / 9.0 + z * (1.0 / 11.0))));
    let third = vec2(0x1.556p-2f, fenced_f32(-4.0690105e-5 + beyond_third));
    let half_ln = extended_product(s, extended_sum(1.0, extended_product(square, third)));
    let two_over_ln_2 = vec2(0x1.716p+1f, -3.521057e-4);
    return extended_sum(factors.y, extended_product(half_ln, two_over_ln_2));
}

// |a|^b for a finite, nonzero a. The error before the last rounding is under half a unit, so a result
// that f32 can hold comes out exact.
fn pow_magnitude(a: f32, b: f32) -> f32 {
    let power = extended_product(extended_log2(a), extended_split(clamp(b, -0x1p40f, 0x1p40f)));
    let n = round(extended_rounded(power));
    let fraction = extended_sum(fenced_f32(power.x - n), vec2(power.y, 0.0));
    let ln_2 = vec2(0x1.62ep-1f, 3.1946183e-5);
    let reduced = extended_product(fraction, ln_2);
    let r = extended_rounded(reduced);
    let growth = vec2(reduced.x, fenced_f32(reduced.y + r * r * exp_curvature(r)));
    let significand = select(1.0, extended_rounded(extended_sum(1.0, growth)), abs(n) < 200.0);
    return scaled_f32(significand, i32(clamp(n, -200.0, 200.0)));
}

fn pow_f32(a: f32, b: f32) -> f32 {
    let whole = floor(b) == b;
    let odd = whole & (floor(0.5 * b) != 0.5 * b);
    let limit = infinity_where_f32(iszero_f32(a) == signbit_f32(b), 0.0);
    let at_limit = iszero_f32(a) | isinf_f32(a);
    let result = negated_where_f32(signbit_f32(a) & odd, where_f32(at_limit, limit, pow_magnitude(a, b)));
    let undefined = either_isnan_f32(a, b) | (signbit_f32(a) & !whole & !at_limit);
    return where_f32(iszero_f32(b) | eq_f32(a, 1.0), 1.0, nan_where_f32(undefined, result));
}

fn sinh_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    let z = a * a;
    let high = 1.0 / 5040.0 + z * (1.0 / 362880.0 + z * (1.0 / 39916800.0));
    let series = a + a * z * (1.0 / 6.0 + z * (1.0 / 120.0 + z * high));
    let rising = exp_scaled(a, -1);
    return nan_where_f32(isnan_f32(x), copysign_f32(where_f32(a < 1.0, series, rising - 0.25 / rising), x));
}

fn cosh_f32(x: f32) -> f32 {
    let rising = exp_scaled(abs_f32(x), -1);
    return nan_where_f32(isnan_f32(x), rising + 0.25 / rising);
}

fn tanh_f32(x: f32) -> f32 {
    let a = min(abs(x), 10.0);
    let z = a * a;
    let high = -0.053567484 + z * (0.020112729 + z * -0.005155936);
    let near_zero = a + a * z * (-0.33333197 + z * (0.13329253 + z * high)); // fitted on [0, 0.7]
    let near_one = 1.0 - 2.0 / (exp_scaled(2.0 * a, 0) + 1.0);
    return nan_where_f32(isnan_f32(x), copysign_f32(select(near_one, near_zero, a < 0.7), x));
}

fn sigmoid_f32(x: f32) -> f32 {
    let decay = exp_scaled(-abs(x), 0);
    return nan_where_f32(isnan_f32(x), select(1.0, decay, signbit_f32(x)) / (1.0 + decay));
}

// Above 4096 both asinh and acosh are ln(2x) to the last bit, and x^2 might overflow.
fn asinh_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    let large = a > 4096.0;
    let argument = where_f32(large, a - 1.0, a + a * a / (1.0 + sqrt(1.0 + a * a)));
    return nan_where_f32(isnan_f32(x), copysign_f32(log1p_f32(argument) + select(0.0, F32_LN_2, large), x));
}

fn acosh_f32(x: f32) -> f32 {
    let large = x > 4096.0;
    let excess = fenced_f32(x - 1.0);
    let argument = where_f32(large, x - 1.0, excess + sqrt(excess * (excess + 2.0)));
    return nan_where_f32(!le_f32(1.0, x), log1p_f32(argument) + select(0.0, F32_LN_2, large));
}

fn atanh_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    // 2a / (1 - a), arranged so that the division's error reaches only the smaller term.
    let argument = 2.0 * (a + fenced_f32(a * a / fenced_f32(1.0 - a)));
    let magnitude = infinity_where_f32(a == 1.0, 0.5 * log1p_f32(argument));
    return nan_where_f32(!le_f32(a, 1.0), copysign_f32(magnitude, x));
}
