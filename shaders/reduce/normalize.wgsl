// Scales each row to a mean square of one: layer norm if CENTRED, and RMS norm if not. A weight and a
// bias come fused into `store`.
// Dispatch: see rows.wgsl. A summary is (count, mean, sum of squares about that mean, unused).
// Prelude:  const CENTRED; fn load, store, epsilon; params.length.

const EMPTY_SUMMARY = vec4<f32>();

fn fold(a: f32, b: f32, stage: u32) -> f32 { return a + b; }

fn summarize(span: Span) -> vec4<f32> {
    let count = f32(max(span.length, 1u));
    var mean = 0.0;
    if CENTRED {
        var sums = vec4(0.0);
        for (var i = span.start; i < span.length; i += span.step) {
            sums += within(span, i, span_load(span, i));
        }
        mean = span_fold(span, vec4_sum(sums), 0u) / count;
    }

    // Squares of centred values: subtracting the mean's square afterwards would cancel.
    var squares = vec4(0.0);
    for (var i = span.start; i < span.length; i += span.step) {
        let centred = within(span, i, span_load(span, i) - mean);
        squares += centred * centred;
    }
    return vec4(count, mean, span_fold(span, vec4_sum(squares), 0u), 0.0);
}

fn merge(span: Span, own: vec4<f32>) -> vec4<f32> {
    let count = f32(params.length);
    var mean = 0.0;
    var squares = own.z;
    if CENTRED {
        mean = span_fold(span, own.x * own.y, 0u) / count;
        let shift = select(0.0, own.y - mean, own.x > 0.0);
        squares += own.x * shift * shift;
    }
    return vec4(count, mean, span_fold(span, squares, 0u), 0.0);
}

fn finish(span: Span, summary: vec4<f32>) {
    let mean = select(0.0, summary.y, CENTRED);
    let scale = rsqrt_f32(summary.z / summary.x + epsilon());
    for (var i = span.start; i < span.length; i += span.step) {
        store(span.first + i, span.length - i, (span_load(span, i) - mean) * scale);
    }
}
