// Scales each row to a mean square of one: layer norm if CENTRED, and RMS norm if not. A weight and a
// bias come fused into `store`.
// Dispatch: see rows.wgsl.
// Prelude:  const CENTRED; fn load, store, epsilon.

fn fold(a: f32, b: f32, stage: u32) -> f32 { return a + b; }

fn process(row: Row) {
    let count = f32(params.length);
    var mean = 0.0;
    if CENTRED {
        var sums = vec4(0.0);
        for (var i = row.start; i < row.length; i += row.step) {
            sums += within(row, i, load(row.first + i, row.length - i), 0.0);
        }
        mean = row_fold(row, quad_sum(sums), 0u) / count;
    }

    // Squares of centred values: subtracting the mean's square afterwards would cancel.
    var squares = vec4(0.0);
    for (var i = row.start; i < row.length; i += row.step) {
        let centred = within(row, i, load(row.first + i, row.length - i) - mean, 0.0);
        squares += centred * centred;
    }
    let scale = rsqrt_f32(row_fold(row, quad_sum(squares), 0u) / count + epsilon());

    for (var i = row.start; i < row.length; i += row.step) {
        store(row.first + i, row.length - i, (load(row.first + i, row.length - i) - mean) * scale);
    }
}
