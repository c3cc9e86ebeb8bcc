// A step of gemv.wgsl over plain weights: one vec4 of each column.
// Prelude:  fn load_b, load_twin, b_matrix; params.b_k_stride, b_column_stride, which twins share.

fn column_start(tile: Tile, is_twin: bool, column: u32) -> u32 { return tile.b + column * params.b_column_stride; }

fn column_vec4(tile: Tile, is_twin: bool, start: u32, k: u32) -> vec4<f32> {
    if is_twin {
        return zero_past_k(load_twin(start, params.b_k_stride, params.k, k / 4u), tile, k, 1u);
    }
    return zero_past_k(load_b(start, params.b_k_stride, params.k, k / 4u), tile, k, 1u);
}

fn add_step(before: Rows, tile: Tile, is_twin: bool, starts: vec4<u32>, k: u32) -> Rows {
    var b: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        b[i] = column_vec4(tile, is_twin, starts[i], k);
    }
    var sums = before;
    for (var r = 0u; r < ROWS; r++) { // unroll
        sums[r] = add_row_product(sums[r], a_vec4(tile, tile.row + r, k), transpose(b));
    }
    return sums;
}
