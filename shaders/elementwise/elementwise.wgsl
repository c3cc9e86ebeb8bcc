// Runs a fused elementwise expression, and stores its results.
// Dispatch: one thread for each WIDTH elements, in the results' memory order.
// Prelude:  const THREADS, WIDTH; params.size; fn compute(i), for the WIDTH elements from i.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let first = (flat_group(group, grid) * THREADS + thread) * WIDTH;
    if first < params.size {
        compute(first);
    }
}
