// B for the matmul kernels when it is quantized. Its stored rows are B's columns if B_ALONG_K, as in a
// Linear layer, and otherwise B's rows, as in that layer's backward pass.
// Prelude:  see matmul/matmul_operands.wgsl and blocks.wgsl.

fn b_vec4(tile: Tile, k: u32, column: u32, skip: u32) -> vec4<f32> {
    if B_ALONG_K {
        return weight_vec4(tile.b + row_start(false, min(column, params.n - 1u)), k, skip);
    }
    let start = tile.b + row_start(false, inside_k(k));
    return zero_past_k(weight_vec4(start, min(column, params.n - 4u), 0u), tile, k, 0u);
}
