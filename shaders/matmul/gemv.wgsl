// A few rows times a matrix whose columns lie along memory, as a Linear layer's weights do. Reading the
// weights is the whole cost, so neighbouring threads read neighbouring words of them.
// With TWINS the rows also meet a second matrix, and the epilogue gets both products.
// Dispatch: see matmul_operands.wgsl. A team of LANES threads shares QUADS quads of columns, and splits k
//           between them, STEP values at a time. Every NEIGHBOURS lanes are followed by the next team's,
//           which read the same part of the rows.
// Assumes:  A_ALONG_K and B_ALONG_K.
// Prelude:  const ROWS (at most 4), QUADS (1 or 2, and 2 with TWINS),
//           THREADS, LANES = params.lanes, NEIGHBOURS, STEP, TWINS; see also team.wgsl.
// Kernel:   fn column_start, add_step, of gemv_strided.wgsl or gemv_blocks.wgsl.

alias Elem = vec4<f32>;
alias Rows = array<vec4<f32>, ROWS>;

const TEAMS = THREADS / LANES;
const TEAM_QUADS = select(QUADS, 1u, TWINS); // of each matrix

var<private> twin_quad: vec4<f32>; // `store` reads it beside its own argument

fn fold(a: Elem, b: Elem, stage: u32) -> Elem { return a + b; }

fn column_starts(tile: Tile, is_twin: bool, first: u32) -> vec4<u32> {
    var starts: vec4<u32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        starts[i] = column_start(tile, is_twin, min(first + i, params.n - 1u));
    }
    return starts;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let tile = find_tile(flat_group(group, grid), ROWS, 4u * TEAM_QUADS * TEAMS);
    let team = (thread / NEIGHBOURS) % TEAMS;
    let lane = select(thread % NEIGHBOURS + NEIGHBOURS * (thread / (NEIGHBOURS * TEAMS)), 0u, LANES == 1u);
    let column = tile.column + 4u * TEAM_QUADS * team;
    let starts = column_starts(tile, false, column);
    let more_starts = column_starts(tile, TWINS, column + select(4u, 0u, TWINS));

    var sums: Rows;
    var more: Rows; // of the second quad
    // The same count of turns for every thread, or FXC refuses the barriers below.
    for (var first = tile.k_start; first < tile.k_end; first += STEP * LANES) {
        let k = first + STEP * lane;
        if LANES == 1u || k < tile.k_end {
            sums = add_step(sums, tile, false, starts, k);
            if QUADS == 2u {
                more = add_step(more, tile, TWINS, more_starts, k);
            }
        }
    }

    for (var r = 0u; r < ROWS; r++) { // unroll
        let total = team_fold(sums[r], team * LANES + lane, lane, 1u, 0u);
        if QUADS == 2u {
            twin_quad = team_fold(more[r], team * LANES + lane, lane, 1u, 0u);
        }
        if lane == 0u {
            store_quad(tile, tile.row + r, column, total);
            if QUADS == 2u && !TWINS { store_quad(tile, tile.row + r, column + 4u, twin_quad); }
        }
    }
}
