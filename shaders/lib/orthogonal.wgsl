// Orthogonal polynomials at x, of the degree that is the whole part of n. A negative degree gives zero.

// Keep in step with `_HIGHEST_DEGREE` in wgpu_tensor/_ops/special/orthogonal.py, which refuses more.
const HIGHEST_RECURRENCE_DEGREE = 8000.0f;

fn of_valid_degree(n: f32, value: f32) -> f32 { return where_f32(lt_f32(-1.0, n), value, 0.0); }

// T(n) and U(n - 1), which are the two parts of (x + sqrt(x^2 - 1))^n. Squaring takes at most 31 iterations.
fn chebyshev_pair(x: f32, n: f32) -> vec2<f32> {
    let degree = u32(clamp(n, 0.0, 0x1p31f));
    let square = (x - 1.0) * (x + 1.0);
    var pair = vec2(x, 1.0);
    for (var place = 30 - i32(countLeadingZeros(degree)); place >= 0; place--) {
        pair = vec2(pair.x * pair.x + square * pair.y * pair.y, 2.0 * pair.x * pair.y);
        if (((degree >> u32(place)) & 1u) != 0u) {
            pair = vec2(x * pair.x + square * pair.y, pair.x + x * pair.y);
        }
    }
    return pair;
}

// T(n) + weight * U(n - 1). Every kind of Chebyshev's polynomials has this form.
fn chebyshev_f32(x: f32, n: f32, weight: f32) -> f32 {
    let pair = chebyshev_pair(x, n);
    let sum = where_f32(iszero_f32(weight), pair.x, pair.x + weight * pair.y);
    return of_valid_degree(n, where_f32(n < 1.0, 1.0, sum));
}

// P(k + 1) = ((rise.x + rise.y k) P(k) - fall k P(k - 1)) / (1 + spread k), from P(0) = 1.
fn by_recurrence(n: f32, rise: vec2<f32>, fall: f32, spread: f32) -> f32 {
    let degree = i32(clamp(n, 0.0, HIGHEST_RECURRENCE_DEGREE));
    var pair = vec2(1.0, rise.x);
    for (var step = 1; step < degree; step++) {
        let k = f32(step);
        pair = vec2(pair.y, ((rise.x + rise.y * k) * pair.y - fall * k * pair.x) / (1.0 + spread * k));
    }
    return of_valid_degree(n, where_f32(degree == 0, 1.0, pair.y));
}

fn hermite_h_f32(x: f32, n: f32) -> f32 { return by_recurrence(n, vec2(2.0 * x, 0.0), 2.0, 0.0); }
fn hermite_he_f32(x: f32, n: f32) -> f32 { return by_recurrence(n, vec2(x, 0.0), 1.0, 0.0); }
fn laguerre_l_f32(x: f32, n: f32) -> f32 { return by_recurrence(n, vec2(1.0 - x, 2.0), 1.0, 1.0); }
fn legendre_p_f32(x: f32, n: f32) -> f32 { return by_recurrence(n, vec2(x, 2.0 * x), 1.0, 1.0); }
