// Folds the middle axis of [outer, length, inner] in pieces, giving [outer, pieces, inner].
// Dispatch: one lane group (lane_group.wgsl) for each four columns of a piece. Neighbouring threads take
//           neighbouring columns, and a lane group's lanes stride down them.
// Prelude:  alias Elem (what is folded), Vec4, Results (what `store` takes); fn encode, decode (to and from
//           Elem), identity, combine, load, store; params.tasks, pieces, piece, length, inner.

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
    let inner = params.inner;
    let lane_groups = THREADS / lanes;
    let lane = thread / lane_groups;
    let task = flat_group(group, grid) * lane_groups + (thread & (lane_groups - 1u));
    let vec4s = ceil_div(inner, 4u);
    let column = 4u * (task % vec4s);
    let result_row = task / vec4s;
    let start = (result_row % params.pieces) * params.piece;
    let first = ((result_row / params.pieces) * params.length + start) * inner + column;
    let count = select(0u, min(params.piece, params.length - start), task < params.tasks);

    var nothing: Vec4;
    for (var k = 0u; k < 4u; k++) { // unroll
        nothing[k] = identity();
    }
    var total = nothing;
    for (var block = lane; block < count; block += lanes * BLOCK) {
        let end = min(block + lanes * BLOCK, count);
        var partial = nothing;
        for (var i = block; i < end; i += lanes) {
            let loaded = load(first + i * inner, inner - column);
            for (var k = 0u; k < 4u; k++) { // unroll
                partial[k] = combine(partial[k], encode(loaded[k]));
            }
        }
        for (var k = 0u; k < 4u; k++) { // unroll
            total[k] = combine(total[k], partial[k]);
        }
    }
    var results: Results;
    for (var k = 0u; k < 4u; k++) { // unroll
        results[k] = decode(lane_group_fold(total[k], thread, lane, lane_groups, 0u));
    }
    if lane == 0u && task < params.tasks {
        store(result_row * inner + column, inner - column, results);
    }
}
