// Folds pieces of rows: result[row, piece] combines up to params.piece elements of that row.
// Dispatch: one lane group (lane_group.wgsl) for each result; its lanes stride along the row.
// Prelude:  alias Elem (what is folded), Vec4; fn encode, decode (to and from Elem), identity, combine, load,
//           store_one; params.tasks, pieces, piece, length.

// Summing in blocks keeps rounding errors from growing with the length.
const BLOCK = 32u;

fn fold(a: Elem, b: Elem, stage: u32) -> Elem { return combine(a, b); }

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let lanes = params.lanes;
    let lane = thread & (lanes - 1u);
    let result = flat_group(group, grid) * (THREADS / lanes) + thread / lanes;
    let start = (result % params.pieces) * params.piece;
    let first = (result / params.pieces) * params.length + start;
    let count = select(0u, min(params.piece, params.length - start), result < params.tasks);

    var total = identity();
    for (var block = 4u * lane; block < count; block += 4u * lanes * BLOCK) {
        let end = min(block + 4u * lanes * BLOCK, count);
        var partial = identity();
        for (var i = block; i < end; i += 4u * lanes) {
            let loaded = load(first + i, count - i);
            var values: Vec4;
            for (var k = 0u; k < 4u; k++) { // unroll
                values[k] = encode(loaded[k]);
                if RAGGED && i + k >= count { values[k] = identity(); }
            }
            partial = combine(partial, combine(combine(values[0], values[1]), combine(values[2], values[3])));
        }
        total = combine(total, partial);
    }
    total = lane_group_fold(total, thread, lane, 1u, 0u);
    if lane == 0u && result < params.tasks {
        store_one(result, decode(total));
    }
}
