// Expands quantized rows to float32.
// Dispatch: one thread for each four weights.
// Prelude:  const THREADS; params.quads, row_quads; fn store; see also blocks.wgsl.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let i = flat_group(group, grid) * THREADS + thread;
    if i < params.quads {
        store(4u * i, 4u, weight_quad(i / params.row_quads, 4u * (i % params.row_quads), 0u));
    }
}
