// B for the matmul kernels when its rows and its columns each run over several strided dims, as the
// patches of an image do. This makes them convolutions, with no patch ever stored.
// Assumes:  not B_ALONG_K.
// Prelude:  see matmul_operands.wgsl; fn b_row(k), b_column(column): distances in memory; fn load_b.

fn b_quad(tile: Tile, k: u32, column: u32) -> vec4<f32> {
    let row = tile.b + b_row(min(k, params.k - 1u));
    var quad: vec4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        quad[i] = load_b(row + b_column(min(column + i, params.n - 1u)));
    }
    return zero_past_k(quad, tile, k, 0u);
}
