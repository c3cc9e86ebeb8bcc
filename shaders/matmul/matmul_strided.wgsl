// B for the matmul kernels when it is a plain matrix, at any strides.
// Prelude:  see matmul_operands.wgsl; fn load_b; params.b_k_stride, b_column_stride.

fn b_vec4(tile: Tile, k: u32, column: u32, skip: u32) -> vec4<f32> {
    let inside = min(column, params.n - 1u);
    if B_ALONG_K {
        let line = tile.b + inside * params.b_column_stride;
        return zero_past_k(load_b(line, params.b_k_stride, params.k, inside_k(k) / 4u), tile, k, 1u);
    }
    let line = tile.b + inside_k(k) * params.b_k_stride;
    return zero_past_k(load_b(line, params.b_column_stride, params.n, inside / 4u), tile, k, 0u);
}
