// The error function and its complement for f32.
// The fitted polynomials minimise the largest relative error of the function that they serve.

fn erf_f32(x: f32) -> f32 {
    let a = min(abs(x), 4.0);
    // erf(a) / a, fitted on [0, 1].
    let z = a * a;
    let inner_high = -0.026855126 + z * (0.005190734 + z * (-0.00080307614 + z * 7.920368e-5));
    let inner = 1.12837917 + z * (-0.3761263 + z * (0.11283618 + z * inner_high));
    // log2(erfc(a)), fitted on [1, 4]. The power is below 0.16, which hides the built-in's error.
    let t = fenced_f32(a - 1.0);
    let outer_high = -0.059698775 + t * (0.013946043 + t * (-0.002376722 + t * 0.0001954792));
    let outer = -2.6684167 + t * (-3.8072214 + t * (-1.2164017 + t * outer_high));
    return nan_where_f32(isnan_f32(x), copysign_f32(select(1.0 - exp2(outer), a * inner, a < 1.0), x));
}

// erfc(x) for x from 0 to 10.2, beyond which it underflows.
fn erfc_of_positive(x: f32) -> f32 {
    // erfc(x) * e^(x^2) * (2 + x) / 2, fitted as a polynomial in u.
    let u = fenced_f32((1.0 - 0.5 * x) / (2.0 + x));
    let high = 0.09705427 + u * (0.054417834 + u * (-0.07190039 + u * (-0.017785408 + u * 0.035099912)));
    let middle = 0.14576925 + u * (-0.1719725 + u * (-0.103689946 + u * high));
    let fitted = 0.51079136 + u * (0.6871607 + u * (0.5589417 + u * middle));
    // The exponential would magnify the rounding of x^2, so the square comes in two parts.
    let parts = extended_split(x);
    let decay = exp_factors(fenced_f32(-parts.x * parts.x), fenced_f32(-parts.y * (x + parts.x)));
    return scaled_f32((fitted + fitted * decay.x) / (2.0 + x), i32(decay.y) + 1);
}

fn erfc_f32(x: f32) -> f32 {
    let tail = erfc_of_positive(clamp(x, 0.0, 10.2));
    return nan_where_f32(isnan_f32(x), select(tail, 1.0 - erf_f32(x), x < 0.5));
}
