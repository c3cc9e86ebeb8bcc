// What the matmul kernels share: finding a workgroup's tile, and reading A [m, k] at any strides.
// B [k, n] is read by `b_vec4`, of matmul_strided.wgsl, conv/matmul_patches.wgsl or
// quantized/matmul_blocks.wgsl. Only the last is asked to `skip` vec4s along k, which lets them share their
// scale.
// Dispatch: one workgroup for each tile of each matrix of each piece of k, columns fastest.
// Result:   [pieces, batch, m, n]; with several pieces, a second pass sums them.
// Prelude:  const A_ALONG_K, B_ALONG_K: the direction in which a vec4 is read; const RAGGED_K;
//           fn load_a, a_matrix, b_matrix, store; params.m, n, k, batch, piece, groups and strides.

struct Tile {
    row: u32,
    column: u32,
    k_start: u32,
    k_end: u32,
    a: u32, // where each matrix starts
    b: u32,
    result: u32,
}

fn find_tile(group: u32, rows: u32, columns: u32) -> Tile {
    let across = ceil_div(params.n, columns);
    let down = ceil_div(params.m, rows);
    let slab = group / (across * down);
    let matrix = slab % params.batch;
    let k_start = (slab / params.batch) * params.piece;
    return Tile(
        ((group / across) % down) * rows,
        (group % across) * columns,
        k_start,
        min(k_start + params.piece, summed_length(matrix, params.k)),
        a_matrix(matrix),
        b_matrix(matrix),
        slab * params.m * params.n,
    );
}

// Past the last row or column a vec4 repeats the edge, for results that are never stored. Past the
// end of k it is zero, on both sides, since zero times a stray NaN is NaN.

fn a_vec4(tile: Tile, row: u32, k: u32) -> vec4<f32> {
    if A_ALONG_K {
        return zero_past_k(load_a(a_row(tile, row), params.a_k_stride, params.k, inside_k(k) / 4u), tile, k, 1u);
    }
    let line = tile.a + inside_k(k) * params.a_k_stride;
    return zero_past_k(load_a(line, params.a_row_stride, params.m, min(row, params.m - 1u) / 4u), tile, k, 0u);
}

fn a_row(tile: Tile, row: u32) -> u32 { return tile.a + min(row, params.m - 1u) * params.a_row_stride; }

fn inside_k(k: u32) -> u32 { return select(k, min(k, params.k - 1u), RAGGED_K); }

fn zero_past_k(values: vec4<f32>, tile: Tile, k: u32, step: u32) -> vec4<f32> {
    if !RAGGED_K {
        return values;
    }
    return select(vec4(0.0), values, k + step * vec4(0u, 1u, 2u, 3u) < vec4(tile.k_end));
}

fn store_vec4(tile: Tile, row: u32, column: u32, sums: vec4<f32>) {
    if row < params.m && column < params.n {
        store(tile.result + row * params.n + column, params.n - column, sums);
    }
}
