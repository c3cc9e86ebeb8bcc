// Expands quantized rows to float32.
// Dispatch: one thread for each four weights.
// Prelude:  const THREADS; params.vec4s, row_vec4s; fn store; see also blocks.wgsl.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let i = flat_group(group, grid) * THREADS + thread;
    if i < params.vec4s {
        store(4u * i, 4u, weight_vec4(row_start(false, i / params.row_vec4s), 4u * (i % params.row_vec4s), 0u));
    }
}
