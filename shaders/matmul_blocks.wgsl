// B for the matmul kernels when it is quantized. Its stored rows are B's columns if B_ALONG_K, as in a
// Linear layer, and otherwise B's rows, as in that layer's backward pass.
// Prelude:  see matmul_operands.wgsl and blocks.wgsl.

fn b_matrix(matrix: u32) -> u32 { return 0u; }

fn b_quad(tile: Tile, k: u32, column: u32) -> vec4<f32> {
    if B_ALONG_K {
        return weight_quad(min(column, params.n - 1u), k / 32u, (k / 4u) % 8u);
    }
    let inside = min(column, params.n - 4u);
    return zero_past_k(weight_quad(min(k, params.k - 1u), inside / 32u, (inside / 4u) % 8u), tile, k, 0u);
}
