// Matrix product with each thread's ROWS x (4 * VEC4S) results in registers, and no workgroup memory.
// Dispatch: see matmul_operands.wgsl. A workgroup is DOWN x ACROSS threads. With DOWN = 1 they all read
//           the same rows of A, which a software driver then loads once instead of once for each.
//           With OWN_TILES each thread has a tile to itself, for matrices too narrow to share one.
// Prelude:  const OWN_TILES, ROWS, VEC4S, RESULTS = ROWS * VEC4S, DOWN, ACROSS;
//           ROWS_ALONG_K = ROWS if A_ALONG_K, and otherwise BLOCKS_ALONG_M = ROWS / 4, the other being zero.

// Four columns of B at four values of k, indexed by k.
fn b_block(tile: Tile, k: u32, column: u32) -> mat4x4<f32> {
    var block: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        block[i] = b_vec4(tile, k + select(i, 0u, B_ALONG_K), column + select(0u, i, B_ALONG_K), 0u);
    }
    return transposed_if(B_ALONG_K, block);
}

@compute @workgroup_size(ACROSS, DOWN)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_id) thread: vec3<u32>,
) {
    var task = flat_group(group, grid);
    if OWN_TILES {
        task = task * ACROSS + thread.x;
    }
    if task >= params.groups {
        return;
    }
    let tile = find_tile(task, DOWN * ROWS, select(ACROSS, 1u, OWN_TILES) * 4u * VEC4S);
    let row = tile.row + select(thread.y * ROWS, 0u, DOWN == 1u);
    let column = tile.column + select(4u * thread.x, 0u, OWN_TILES);

    var sums: array<vec4<f32>, ROWS * VEC4S>;
    for (var k = tile.k_start; k < tile.k_end; k += 4u) {
        var a: array<vec4<f32>, ROWS>; // each row at four values of k
        for (var r = 0u; r < ROWS_ALONG_K; r++) { // unroll
            a[r] = a_vec4(tile, row + r, k);
        }
        for (var r = 0u; r < BLOCKS_ALONG_M; r++) { // unroll
            let top = row + 4u * r;
            let block = transpose(mat4x4(
                a_vec4(tile, top, k), a_vec4(tile, top, k + 1u), a_vec4(tile, top, k + 2u), a_vec4(tile, top, k + 3u),
            ));
            for (var i = 0u; i < 4u; i++) { // unroll
                a[4u * r + i] = block[i];
            }
        }
        for (var q = 0u; q < VEC4S; q++) { // unroll
            let b = b_block(tile, k, column + 4u * ACROSS * q);
            for (var r = 0u; r < ROWS; r++) { // unroll
                sums[r * VEC4S + q] = add_row_product(sums[r * VEC4S + q], a[r], b);
            }
        }
    }

    // A loop over a copy: unrolled stores would each inline the epilogue, and indexing `sums` itself
    // by a variable would move it out of registers.
    var finished: array<vec4<f32>, ROWS * VEC4S>;
    for (var i = 0u; i < RESULTS; i++) { // unroll
        finished[i] = sums[i];
    }
    for (var i = 0u; i < RESULTS; i++) {
        store_vec4(tile, row + i / VEC4S, column + 4u * ACROSS * (i % VEC4S), finished[i]);
    }
}
