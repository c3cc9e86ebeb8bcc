// A few rows times a matrix whose columns lie along memory, as a Linear layer's weights do. Reading the
// weights is the whole cost, so neighbouring threads read neighbouring words of them.
// Dispatch: see matmul_operands.wgsl. LANES threads share four columns and split k between them.
// Assumes:  A_ALONG_K and B_ALONG_K.
// Prelude:  const ROWS (at most 4), THREADS, LANES (powers of two).

var<workgroup> shares: array<vec4<f32>, THREADS * ROWS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let tile = find_tile(flat_group(group, grid), ROWS, 4u * THREADS / LANES);
    let lane = thread % LANES;
    let column = tile.column + 4u * (thread / LANES);

    var sums: array<vec4<f32>, ROWS>;
    for (var k = tile.k_start + 4u * lane; k < tile.k_end; k += 4u * LANES) {
        let b = mat4x4(
            b_quad(tile, k, column), b_quad(tile, k, column + 1u),
            b_quad(tile, k, column + 2u), b_quad(tile, k, column + 3u),
        );
        for (var r = 0u; r < ROWS; r++) { // unroll
            sums[r] += a_quad(tile, tile.row + r, k) * b;
        }
    }

    for (var r = 0u; r < ROWS; r++) { // unroll
        shares[r * THREADS + thread] = sums[r];
    }
    for (var reach = LANES / 2u; reach > 0u; reach >>= 1u) {
        workgroupBarrier();
        for (var r = 0u; r < ROWS; r++) { // unroll
            if lane < reach { shares[r * THREADS + thread] += shares[r * THREADS + thread + reach]; }
        }
    }
    workgroupBarrier();
    if lane < ROWS {
        store_quad(tile, tile.row + lane, column, shares[lane * THREADS + thread - lane]);
    }
}
