// A step of matmul/gemv.wgsl over quantized weights: RUNS runs of each column. The rows multiply the raw
// codes, and the levels are applied once, to those sums:
//     sum(x * weight) = scale * gain * (sum(x * code) - zero * sum(x)) + offset * sum(x)
// Prelude:  see blocks.wgsl.

// One run from each of four neighbouring columns.
struct Runs { x: Run, y: Run, z: Run, w: Run }

fn column_start(tile: Tile, is_twin: bool, column: u32) -> u32 { return tile.b + row_start(is_twin, column); }

fn code_block(runs: Runs, half: u32, vec_index: u32) -> mat4x4<f32> {
    return transpose(mat4x4(
        codes(runs.x, half, vec_index), codes(runs.y, half, vec_index),
        codes(runs.z, half, vec_index), codes(runs.w, half, vec_index),
    ));
}

fn level_vec4(run: Run, half: u32) -> vec4<f32> {
    let own = levels(run, half);
    return vec4(own.scale, own.gain, own.zero, own.offset);
}

// The columns' scales, then their gains, zeros and offsets.
fn level_block(runs: Runs, half: u32) -> mat4x4<f32> {
    return transpose(mat4x4(
        level_vec4(runs.x, half), level_vec4(runs.y, half), level_vec4(runs.z, half), level_vec4(runs.w, half),
    ));
}

// Adds the runs' products with the rows, starting at the rows' vec4 number `first`.
fn add_run(before: Rows, tile: Tile, runs: Runs, first: u32) -> Rows {
    var unscaled: Rows;
    var totals: array<f32, ROWS>;
    for (var half = 0u; half < 2u; half++) { // unroll
        var products: Rows;
        var half_totals: Rows;
        for (var vec_index = 0u; vec_index < 4u; vec_index++) { // unroll
            let b = code_block(runs, half, vec_index);
            for (var r = 0u; r < ROWS; r++) { // unroll
                let a = load_a(a_row(tile, r), params.a_k_stride, params.k, first + (4u * half + vec_index));
                products[r] = add_row_product(products[r], a, b);
                half_totals[r] += a;
            }
        }
        let own = level_block(runs, half);
        for (var r = 0u; r < ROWS; r++) { // unroll
            let total = vec4_sum(half_totals[r]);
            unscaled[r] += own[1] * (products[r] - own[2] * total);
            totals[r] += total;
        }
    }
    let own = level_block(runs, 0u);
    var sums = before;
    for (var r = 0u; r < ROWS; r++) { // unroll
        sums[r] = fma(own[0], unscaled[r], sums[r]) + own[3] * totals[r];
    }
    return sums;
}

fn add_step(before: Rows, tile: Tile, is_twin: bool, starts: vec4<u32>, k: u32) -> Rows {
    let runs = Runs(
        find_run(is_twin, starts.x, k / 32u), find_run(is_twin, starts.y, k / 32u),
        find_run(is_twin, starts.z, k / 32u), find_run(is_twin, starts.w, k / 32u),
    );
    var sums = before;
    for (var i = 0u; i < RUNS; i++) { // unroll
        let own = Runs(run_after(runs.x, i), run_after(runs.y, i), run_after(runs.z, i), run_after(runs.w, i));
        sums = add_run(sums, tile, own, k / 4u + 8u * i);
    }
    return sums;
}
