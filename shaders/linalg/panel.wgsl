// Shared by the kernels that factor a panel. A lane group of params.lanes threads copies one matrix into
// `work`, column-major, and factors it there. Each lane owns every params.lanes'th row.
// Dispatch: one lane group for each matrix. Spare ones go through the same barriers, and write nothing.
// Assumes:  few enough rows and columns for a thread's limit on loop iterations; see `tallest_panel`.
// Prelude:  alias Scalar; const THREADS; work; fn load_source, source_start;
//           params.count, rows, columns, stored_columns, lanes, source_down, source_across.

const COOPERATIVE = true; // for reduce/lane_group.wgsl. Always, as a lone thread would loop too long.

var<private> own_lane: u32;
var<private> work_start: u32;
var<private> is_spare: bool;

// FXC refuses the barriers of these kernels if any loop's length depends on the thread. So all lanes make
// the same turns, and past the last row they read zeros and write nothing.
fn at(row: u32, column: u32) -> Scalar {
    let stored = work[work_start + column * params.rows + min(row, params.rows - 1u)];
    return bitcast<Scalar>(select(ScalarBits(), stored, row < params.rows));
}

fn put(row: u32, column: u32, value: Scalar) {
    if !is_spare && (row < params.rows) {
        work[work_start + column * params.rows + row] = bitcast<ScalarBits>(value);
    }
}

// The first row from `row` on that this lane owns.
fn owned_from(row: u32) -> u32 { return row + ((own_lane - row) & (params.lanes - 1u)); }

fn load_panel(workgroup: u32, thread: u32) {
    let lane_group = workgroup * (THREADS / params.lanes) + thread / params.lanes;
    let panel = min(lane_group, params.count - 1u);
    own_lane = thread % params.lanes;
    work_start = panel * params.rows * params.stored_columns;
    is_spare = lane_group >= params.count;

    let start = source_start(panel);
    for (var first = 0u; first < params.rows; first += params.lanes) {
        let row = owned_from(first);
        put(row, params.stored_columns - 1u, Scalar());
        let row_start = start + min(row, params.rows - 1u) * params.source_down;
        for (var column = 0u; column < params.columns; column++) {
            put(row, column, load_source(row_start + column * params.source_across));
        }
    }
}
