// A [m, k] times the transpose of B [n, k], both int8, in int32. Four codes stay packed in each word.
// Dispatch: one thread for each ROWS x 4 results; a workgroup is DOWN x ACROSS threads.
// Assumes:  both are row-major, and k is a multiple of 16.
// Prelude:  const ROWS, DOWN, ACROSS; fn a_words, b_words, dot4, store; params.m, n, iterations (k / 16),
//           groups.

fn dot16(a: vec4<u32>, b: vec4<u32>) -> i32 {
    return (dot4(a.x, b.x) + dot4(a.y, b.y)) + (dot4(a.z, b.z) + dot4(a.w, b.w));
}

@compute @workgroup_size(ACROSS, DOWN)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_id) thread: vec3<u32>,
) {
    let tile = flat_group(group, grid);
    let across = ceil_div(params.n, 4u * ACROSS);
    let row = ((tile / across) * DOWN + select(thread.y, 0u, DOWN == 1u)) * ROWS;
    let column = ((tile % across) * ACROSS + thread.x) * 4u;
    if tile >= params.groups {
        return;
    }

    // Past the last row or column the edge is read again, for results that are never stored.
    var sums: array<vec4<i32>, ROWS>;
    for (var iteration = 0u; iteration < params.iterations; iteration++) {
        var b: array<vec4<u32>, 4>;
        for (var i = 0u; i < 4u; i++) { // unroll
            b[i] = b_words(min(column + i, params.n - 1u) * params.iterations + iteration);
        }
        for (var r = 0u; r < ROWS; r++) { // unroll
            let a = a_words(min(row + r, params.m - 1u) * params.iterations + iteration);
            sums[r] += vec4(dot16(a, b[0]), dot16(a, b[1]), dot16(a, b[2]), dot16(a, b[3]));
        }
    }

    var finished: array<vec4<i32>, ROWS>; // see matmul/matmul_registers.wgsl
    for (var r = 0u; r < ROWS; r++) { // unroll
        finished[r] = sums[r];
    }
    for (var r = 0u; r < ROWS; r++) {
        let values = finished[r];
        if row + r < params.m && column < params.n {
            store((row + r) * params.n + column, params.n - column, array(values.x, values.y, values.z, values.w));
        }
    }
}
