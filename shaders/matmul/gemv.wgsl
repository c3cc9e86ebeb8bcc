// A few rows times a matrix whose columns are contiguous, as a Linear layer's weights are. Reading the
// weights is the whole cost, so those reads are coalesced.
// With TWINS the rows are also multiplied by a second matrix, and the epilogue gets both products.
// Dispatch: see matmul_operands.wgsl. A lane group (LANES threads) shares VEC4S vec4s of columns, and splits
//           k between its lanes, STEP values at a time. Lane groups are interleaved, NEIGHBOURS lanes at a
//           time, so that nearby threads read the same part of the rows.
// Assumes:  A_ALONG_K and B_ALONG_K.
// Prelude:  const ROWS (at most 4), VEC4S (1 or 2, and 2 with TWINS),
//           THREADS, LANES = params.lanes, NEIGHBOURS, STEP, TWINS; see also reduce/lane_group.wgsl.
// Kernel:   fn column_start, add_step, of gemv_strided.wgsl or quantized/gemv_blocks.wgsl.

alias Elem = vec4<f32>;
alias Rows = array<vec4<f32>, ROWS>;

const LANE_GROUPS = THREADS / LANES;
const GROUP_VEC4S = select(VEC4S, 1u, TWINS); // per lane group, in each matrix

var<private> twin_vec4: vec4<f32>; // the second product, which `store` reads for the epilogue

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
    let tile = find_tile(flat_group(group, grid), ROWS, 4u * GROUP_VEC4S * LANE_GROUPS);
    let lane_group = (thread / NEIGHBOURS) % LANE_GROUPS;
    let lane = select(thread % NEIGHBOURS + NEIGHBOURS * (thread / (NEIGHBOURS * LANE_GROUPS)), 0u, LANES == 1u);
    let column = tile.column + 4u * GROUP_VEC4S * lane_group;
    let starts = column_starts(tile, false, column);
    let more_starts = column_starts(tile, TWINS, column + select(4u, 0u, TWINS));

    var sums: Rows;
    var more: Rows; // the sums for the second vec4 of columns
    // Every thread runs the same number of iterations, or FXC refuses the barriers below.
    for (var first = tile.k_start; first < tile.k_end; first += STEP * LANES) {
        let k = first + STEP * lane;
        if LANES == 1u || k < tile.k_end {
            sums = add_step(sums, tile, false, starts, k);
            if VEC4S == 2u {
                more = add_step(more, tile, TWINS, more_starts, k);
            }
        }
    }

    for (var r = 0u; r < ROWS; r++) { // unroll
        let total = lane_group_fold(sums[r], lane_group * LANES + lane, lane, 1u, 0u);
        if VEC4S == 2u {
            twin_vec4 = lane_group_fold(more[r], lane_group * LANES + lane, lane, 1u, 0u);
        }
        if lane == 0u {
            store_vec4(tile, tile.row + r, column, total);
            if VEC4S == 2u && !TWINS { store_vec4(tile, tile.row + r, column + 4u, twin_vec4); }
        }
    }
}
