// Softmax of each row, or its logarithm, reading the row twice.
// Dispatch: see rows.wgsl. A summary is (maximum, sum of exp(x - maximum), unused, unused).
// Prelude:  const LOGARITHM; fn load, store.

const MAXIMUM = 0u;
const SUM = 1u;

// A finite maximum makes -inf weigh zero with no inf - inf.
const EMPTY_SUMMARY = vec4(LOWEST_F32, 0.0, 0.0, 0.0);
// The sum over a span with a NaN or +inf. It stays negative whatever the rest of the row adds to it, and
// unlike a NaN it survives fast math.
const UNDEFINED_SUM = -0x1p64f;

fn fold(a: f32, b: f32, stage: u32) -> f32 { return select(a + b, max(a, b), stage == MAXIMUM); }

// `exp_f32` for values of at most zero, which cannot overflow. The exponentials are half of this kernel's
// time on a software driver.
fn weights(shifted: vec4<f32>) -> vec4<f32> {
    let x = max(shifted, vec4(-88.0)); // where the power of two below becomes zero
    let n = round(x * F32_LOG2_E);
    // The `min` changes nothing, but keeps a compiler from adding the two parts of ln 2 together.
    let r = min(fma(n, vec4(-0x1.62e4p-1f), x), vec4(1.0)) - n * 1.4286068e-6;
    let curvature = vec4(exp_curvature(r.x), exp_curvature(r.y), exp_curvature(r.z), exp_curvature(r.w));
    let power = bitcast<vec4<f32>>((vec4<i32>(n) + 127) << vec4(23u));
    return (1.0 + r * (1.0 + r * curvature)) * power;
}

// A cheaper `weights`, for the sum alone. The built-in is within 3 + 2|x| ULP, so it is inaccurate only for
// negligible terms.
fn rough_weights(shifted: vec4<f32>) -> vec4<f32> {
    let powers = exp2(max(shifted, vec4(-87.0)) * F32_LOG2_E);
    return select(vec4(0.0), powers, shifted > vec4(-87.0));
}

fn summarize(span: Span) -> vec4<f32> {
    var highest = LOWEST_F32;
    var total = 0.0;
    var is_undefined = false;
    for (var i = span.start; i < span.length; i += span.step) {
        let values = span_load(span, i);
        for (var k = 0u; k < 4u; k++) { // unroll
            is_undefined |= isnan_f32(values[k]) | (isinf_f32(values[k]) & !signbit_f32(values[k]));
        }
        let raised = max(highest, vec4_max(values));
        if raised > highest {
            total *= exp_f32(highest - raised);
            highest = raised;
        }
        total += vec4_sum(within(span, i, rough_weights(values - highest)));
    }
    highest = where_f32(is_undefined, LOWEST_F32, highest);
    return merge(span, vec4(highest, where_f32(is_undefined, UNDEFINED_SUM, total), 0.0, 0.0));
}

fn merge(span: Span, own: vec4<f32>) -> vec4<f32> {
    let highest = span_fold(span, own.x, MAXIMUM);
    let rescaled = select(own.y * exp_f32(own.x - highest), UNDEFINED_SUM, own.y < 0.0);
    return vec4(highest, span_fold(span, rescaled, SUM), 0.0, 0.0);
}

fn finish(span: Span, summary: vec4<f32>) {
    // A sum of zero means nothing but -inf, for which PyTorch gives NaN too.
    let is_undefined = summary.y <= 0.0;
    let total = select(summary.y, 1.0, is_undefined);
    let log_total = log_f32(total);
    let share = 1.0 / total;
    for (var i = span.start; i < span.length; i += span.step) {
        let shifted = span_load(span, i) - summary.x;
        var values = shifted - log_total;
        if !LOGARITHM {
            values = weights(shifted) * share;
        }
        for (var k = 0u; k < 4u; k++) { // unroll
            values[k] = nan_where_f32(is_undefined, values[k]);
        }
        store(span.first + i, span.length - i, values);
    }
}
