// Many products of matrices up to 4 x 4, as in geometry. The sizes are constants, so there is no loop, no
// division, and no load of an element that is not there.
// Dispatch: one thread for each ROWS rows of each matrix.
// Prelude:  const THREADS, M, N, K, ROWS (1 or M); see also matmul_operands.wgsl and matmul_strided.wgsl.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let task = flat_group(group, grid) * THREADS + thread;
    if task >= params.groups {
        return;
    }
    let matrix = task / (M / ROWS);
    let first_row = task % (M / ROWS);

    var b: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        if B_ALONG_K && i < N {
            b[i] = load_b(b_matrix(matrix) + i * params.b_column_stride, params.b_k_stride, K, 0u);
        } else if !B_ALONG_K && i < K {
            b[i] = load_b(b_matrix(matrix) + i * params.b_k_stride, params.b_column_stride, N, 0u);
        }
    }
    b = transposed_if(B_ALONG_K, b);

    for (var r = 0u; r < ROWS; r++) { // unroll
        let a = load_a(a_matrix(matrix) + (first_row + r) * params.a_row_stride, params.a_k_stride, K, 0u);
        var sums = vec4(0.0);
        for (var k = 0u; k < K; k++) { // unroll
            sums = fma(vec4(a[k]), b[k], sums);
        }
        store((matrix * M + first_row + r) * N, N, sums);
    }
}
