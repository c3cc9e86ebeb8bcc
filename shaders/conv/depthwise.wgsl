// A convolution in which each output channel reads one input channel. A thread computes four adjacent outputs
// of a row, which share most of their loads, and zero padding is never stored.
// Dispatch: one thread for each four outputs along a row of [images, channels, rows, columns].
// Prelude:  const THREADS, TAPS, STRIDE, DILATION (all along a row), SPAN = 3 * STRIDE + (TAPS - 1) * DILATION + 1;
//           fn load_x and x_plane, by offset in memory; fn load_weight, store; params.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let task = flat_group(group, grid) * THREADS + thread;
    if task >= params.tasks {
        return;
    }
    let line = task / params.row_vec4s;
    let column = 4u * (task - line * params.row_vec4s);
    let plane = line / params.rows;
    let row = line - plane * params.rows;
    let source = x_plane(plane / params.multiplier);
    let weights = (plane % params.channels) * params.taps_down * TAPS;

    var sums = vec4(0.0);
    for (var down = 0u; down < params.taps_down; down++) {
        // Before the first row or column these wrap, and so are out of range too.
        let y = row * params.stride_down + down * params.dilation_down - params.top;
        let start = source + min(y, params.height - 1u) * params.x_row_stride;
        var seen: array<f32, SPAN>;
        for (var i = 0u; i < SPAN; i++) { // unroll
            let x = column * STRIDE + i - params.left;
            let value = load_x(start + min(x, params.width - 1u) * params.x_column_stride);
            seen[i] = select(0.0, value, (y < params.height) & (x < params.width));
        }
        for (var tap = 0u; tap < TAPS; tap++) { // unroll
            const at = tap * DILATION;
            let inputs = vec4(seen[at], seen[at + STRIDE], seen[at + 2u * STRIDE], seen[at + 3u * STRIDE]);
            sums += inputs * load_weight(weights + down * TAPS + tap);
        }
    }
    store(line * params.columns + column, params.columns - column, sums);
}
