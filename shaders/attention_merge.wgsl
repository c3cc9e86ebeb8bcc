// Joins the pieces that attention_decode.wgsl left, weighing each by its maximum.
// Dispatch: one thread for each quad of the output.
// Prelude:  const THREADS, VALUE_SIZE, VALUE_QUADS; fn load, store; params.rows, pieces.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let task = flat_group(group, grid) * THREADS + thread;
    let row = task / VALUE_QUADS;
    let feature = 4u * (task % VALUE_QUADS);
    if row >= params.rows {
        return;
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var output = vec4(0.0);
    for (var piece = 0u; piece < params.pieces; piece++) {
        let first = 4u * (row * params.pieces + piece) * (VALUE_QUADS + 1u);
        let summary = load(first + 4u * VALUE_QUADS, 4u);
        let raised = max(highest, summary.x);
        let shrink = exp_f32(highest - raised);
        let weight = exp_f32(summary.x - raised);
        highest = raised;
        total = total * shrink + weight * summary.y;
        output = output * shrink + weight * load(first + feature, 4u);
    }
    let share = select(1.0 / total, 0.0, eq_f32(total, 0.0));
    store(row * VALUE_SIZE + feature, VALUE_SIZE - feature, output * share);
}
