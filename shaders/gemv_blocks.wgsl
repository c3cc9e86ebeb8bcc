// A few rows times quantized weights. A thread takes a whole run of 32 weights from each of four columns
// at a time, so that it reads every word and scale once.
// Dispatch: see matmul_operands.wgsl. A team of LANES threads shares four columns, and splits their runs.
// Assumes:  A_ALONG_K and B_ALONG_K; pieces of k are whole runs.
// Prelude:  const ROWS (at most 4), LANES = params.lanes; see also blocks.wgsl and team.wgsl.

alias Elem = vec4<f32>;

fn fold(a: Elem, b: Elem, stage: u32) -> Elem { return a + b; }

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let tile = find_tile(flat_group(group, grid), ROWS, 4u * THREADS / LANES);
    let lane = select(thread % LANES, 0u, LANES == 1u);
    let column = tile.column + 4u * (thread / LANES);
    let stored = min(column + vec4(0u, 1u, 2u, 3u), vec4(params.n - 1u));

    var sums: array<vec4<f32>, ROWS>;
    for (var run = tile.k_start / 32u + lane; run < tile.k_end / 32u; run += LANES) {
        for (var quad = 0u; quad < 8u; quad++) { // unroll
            let b = mat4x4(
                weight_quad(stored.x, run, quad), weight_quad(stored.y, run, quad),
                weight_quad(stored.z, run, quad), weight_quad(stored.w, run, quad),
            );
            for (var r = 0u; r < ROWS; r++) { // unroll
                sums[r] += a_quad(tile, tile.row + r, 32u * run + 4u * quad) * b;
            }
        }
    }

    for (var r = 0u; r < ROWS; r++) { // unroll
        let total = team_fold(sums[r], thread, lane, 1u, 0u);
        if lane == 0u { store_quad(tile, tile.row + r, column, total); }
    }
}
