// Turns LAPACK's pivots, a list of swaps, into a permutation: each row follows the swaps back to its source.
// Dispatch: one thread for each row of each matrix.
// Prelude:  const THREADS; fn load_pivot, store_one; params.size, rows, swaps, undone.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let element = flat_group(group, grid) * THREADS + thread;
    if element >= params.size {
        return;
    }
    let pivots = (element / params.rows) * params.swaps;
    var source = element % params.rows;
    for (var iteration = 0u; iteration < params.swaps; iteration++) {
        let row = select(params.swaps - 1u - iteration, iteration, params.undone != 0u);
        let other = bitcast<u32>(load_pivot(pivots + row)) - 1u;
        source = select(select(source, row, source == other), other, source == row);
    }
    store_one(element, bitcast<i32>(source));
}
