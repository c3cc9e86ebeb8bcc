// B for the matmul kernels when its rows and its columns each run over several strided dims, as the
// patches of an image do. This makes them convolutions (implicit GEMM), with no patch and no padding ever
// stored.
// Prelude:  see matmul/matmul_operands.wgsl; fn load_b; fn b_row(k), b_column(column): offsets in memory;
//           fn row_place(k), column_place(column): coordinates in the padded dims; fn image_size: their
//           sizes.

fn patch_element(tile: Tile, k: u32, column: u32) -> f32 {
    let distance = tile.b + b_row(k) + b_column(column);
    // In the leading padding a coordinate is negative, which wraps to a large number.
    let is_inside = all(row_place(k) + column_place(column) < image_size());
    return where_f32(is_inside, load_b(select(0u, distance, is_inside)), 0.0);
}

fn b_vec4(tile: Tile, k: u32, column: u32, skip: u32) -> vec4<f32> {
    var values: vec4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        let own_k = k + select(0u, i, B_ALONG_K);
        let own_column = min(column + select(i, 0u, B_ALONG_K), params.n - 1u);
        values[i] = patch_element(tile, inside_k(own_k), own_column);
    }
    return zero_past_k(values, tile, k, u32(B_ALONG_K));
}
