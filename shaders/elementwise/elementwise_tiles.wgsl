// elementwise.wgsl for results [matrices, rows, columns] with transposed (column-major) operands.
// Those pass through workgroup memory, so that reads and writes are both coalesced.
// Dispatch: one workgroup for each tile of SIDE by SIDE results.
// Prelude:  const THREADS, WIDTH, SIDE, PITCH (of a tile's rows: SIDE + 3), WORDS (staged for each result);
//           params.size, matrices, rows, columns; fn stage(i, slot), which puts the operands of result i
//           in the tile; fn compute(i, slot), for the WIDTH results from i.

// One plane for each word. An odd pitch puts a column's elements in different banks.
var<workgroup> tile: array<u32, WORDS * SIDE * PITCH>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let across = ceil_div(params.columns, SIDE);
    let down = ceil_div(params.rows, SIDE);
    let task = flat_group(group, grid);
    let matrix = task / across / down;
    if matrix >= params.matrices {
        return;
    }
    let top = ((task / across) % down) * SIDE;
    let left = (task % across) * SIDE;
    let rows = min(SIDE, params.rows - top);
    let columns = min(SIDE, params.columns - left);
    let corner = (matrix * params.rows + top) * params.columns + left;

    // A vec4 belongs to the tile that it starts in. If rows are not whole vec4s it may end up to three
    // results further on, in the next tile or the next row.
    let staged_columns = columns + select(WIDTH - 1u, 0u, params.columns % WIDTH == 0u);
    for (var first = 0u; first < SIDE * staged_columns; first += THREADS) {
        let row = (first + thread) % SIDE;
        let column = (first + thread) / SIDE;
        if row < rows && column < staged_columns {
            stage(min(corner + row * params.columns + column, params.size - 1u), row * PITCH + column);
        }
    }
    workgroupBarrier();

    for (var first = 0u; first < SIDE * SIDE / WIDTH; first += THREADS) {
        let row = (first + thread) / (SIDE / WIDTH);
        let row_start = corner + row * params.columns;
        let column = ((first + thread) % (SIDE / WIDTH)) * WIDTH + (WIDTH - row_start % WIDTH) % WIDTH;
        if row < rows && column < columns {
            compute(row_start + column, row * PITCH + column);
        }
    }
}
