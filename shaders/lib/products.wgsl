// Products of vec4s and of 4 x 4 blocks, as chains of multiply-adds with nothing left to add afterwards.
// A block is indexed by row.

fn add_row_product(sums: vec4<f32>, a: vec4<f32>, b: mat4x4<f32>) -> vec4<f32> {
    return fma(vec4(a.w), b[3], fma(vec4(a.z), b[2], fma(vec4(a.y), b[1], fma(vec4(a.x), b[0], sums))));
}

fn add_block_product(sums: mat4x4<f32>, a: mat4x4<f32>, b: mat4x4<f32>) -> mat4x4<f32> {
    return mat4x4(
        add_row_product(sums[0], a[0], b), add_row_product(sums[1], a[1], b),
        add_row_product(sums[2], a[2], b), add_row_product(sums[3], a[3], b),
    );
}

// Costs nothing: a compiler only renames registers.
fn transposed_if(condition: bool, block: mat4x4<f32>) -> mat4x4<f32> {
    if condition {
        return transpose(block);
    }
    return block;
}

// Where B starts and how much of k is summed, for each matrix of a batch. A kernel may have its own.
fn b_matrix(matrix: u32) -> u32 { return 0u; }
fn summed_length(matrix: u32, k: u32) -> u32 { return k; }
