// Merges the partial results of attention that was split over its keys (attention_tasks.wgsl), rescaling
// each to their common maximum.
// Dispatch: one thread for each vec4 of the output.
// Prelude:  const THREADS, VALUE_SIZE, VALUE_VEC4S; fn load, store; params.first_row, rows, pieces.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let task = flat_group(group, grid) * THREADS + thread;
    let row = task / VALUE_VEC4S;
    let feature = 4u * (task % VALUE_VEC4S);
    if row >= params.rows {
        return;
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var output = vec4(0.0);
    for (var piece = 0u; piece < params.pieces; piece++) {
        let first = 4u * (row * params.pieces + piece) * (VALUE_VEC4S + 1u);
        let summary = load(first + 4u * VALUE_VEC4S, 4u);
        let raised = max(highest, summary.x);
        let rescale = decay(vec4(highest - raised)).x;
        let weight = decay(vec4(summary.x - raised)).x;
        highest = raised;
        total = total * rescale + weight * summary.y;
        output = output * rescale + weight * load(first + feature, 4u);
    }
    store((params.first_row + row) * VALUE_SIZE + feature, VALUE_SIZE - feature, averaged(output, total));
}
