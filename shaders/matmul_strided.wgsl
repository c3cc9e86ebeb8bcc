// B for the matmul kernels when it is a plain matrix, at any strides.
// Prelude:  see matmul_operands.wgsl; fn load_b; params.b_k_stride, b_column_stride.

fn b_quad(tile: Tile, k: u32, column: u32) -> vec4<f32> {
    let inside_k = select(k, min(k, (params.k - 1u) & select(~0u, ~3u, B_ALONG_K)), RAGGED_K);
    let inside_column = min(column, (params.n - 1u) & select(~3u, ~0u, B_ALONG_K));
    let first = tile.b + inside_column * params.b_column_stride + inside_k * params.b_k_stride;
    if B_ALONG_K {
        return zero_past_k(load_b(first, params.b_k_stride, params.k - inside_k), tile, k, 1u);
    }
    return zero_past_k(load_b(first, params.b_column_stride, params.n - inside_column), tile, k, 0u);
}
