// Running sums along the middle axis of [outer, length, inner].
// Dispatch: one thread for each piece of each column. No thread waits for another: what precedes a
//           piece comes from `carries`, the running sums of the pieces' totals.
// Prelude:  alias Elem; fn identity, combine, load_one, load_carry, store_one;
//           params.tasks, pieces, piece, length, inner.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let task = flat_group(group, grid) * THREADS + thread;
    if task >= params.tasks {
        return;
    }
    let inner = params.inner;
    let start = ((task / inner) % params.pieces) * params.piece;
    let first = ((task / inner / params.pieces) * params.length + start) * inner + task % inner;

    var before = identity();
    if start > 0u {
        before = load_carry(task - inner);
    }
    var within = identity();
    for (var i = 0u; i < min(params.piece, params.length - start); i++) {
        within = combine(within, load_one(first + i * inner));
        store_one(first + i * inner, combine(before, within));
    }
}
