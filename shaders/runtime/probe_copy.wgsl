// Copies x, to measure memory bandwidth. With one word to a thread, or with a loop, per-thread
// overhead would dominate: SwiftShader then copies at under half this rate.
// Dispatch: by `webgpu.kernel`, one workgroup for each 4,096 elements; accesses are coalesced.
// Assumes:  a whole number of workgroups.
const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = group.x * 16 * THREADS + thread;
    copy_four(first);
    copy_four(first + 4 * THREADS);
    copy_four(first + 8 * THREADS);
    copy_four(first + 12 * THREADS);
}

fn copy_four(first: u32) {
    let at = first + THREADS * vec4u(0, 1, 2, 3);
    result[at.x] = x[at.x];
    result[at.y] = x[at.y];
    result[at.z] = x[at.z];
    result[at.w] = x[at.w];
}
