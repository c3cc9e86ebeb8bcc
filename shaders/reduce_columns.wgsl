// Folds the middle axis of [outer, length, inner] in pieces, giving [outer, pieces, inner].
// Dispatch: one team (team.wgsl) for each four columns of a piece. Neighbouring threads take
//           neighbouring columns, and a team's lanes stride down them.
// Prelude:  alias Elem, Quad; fn identity, combine, load, store; params.tasks, pieces, piece, length, inner.

// Summing in blocks keeps rounding errors from growing with the length.
const BLOCK = 32u;

fn fold(a: Elem, b: Elem, stage: u32) -> Elem { return combine(a, b); }

fn combine_quads(a: Quad, b: Quad) -> Quad {
    return Quad(combine(a[0], b[0]), combine(a[1], b[1]), combine(a[2], b[2]), combine(a[3], b[3]));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let lanes = params.lanes;
    let inner = params.inner;
    let teams = THREADS / lanes;
    let lane = thread / teams;
    let task = flat_group(group, grid) * teams + (thread & (teams - 1u));
    let quads = ceil_div(inner, 4u);
    let column = 4u * (task % quads);
    let result_row = task / quads;
    let start = (result_row % params.pieces) * params.piece;
    let first = ((result_row / params.pieces) * params.length + start) * inner + column;
    let count = select(0u, min(params.piece, params.length - start), task < params.tasks);

    let nothing = Quad(identity(), identity(), identity(), identity());
    var total = nothing;
    for (var block = lane; block < count; block += lanes * BLOCK) {
        let end = min(block + lanes * BLOCK, count);
        var partial = nothing;
        for (var i = block; i < end; i += lanes) {
            partial = combine_quads(partial, load(first + i * inner, inner - column));
        }
        total = combine_quads(total, partial);
    }
    for (var k = 0u; k < 4u; k++) { // unroll
        total[k] = team_fold(total[k], thread, lane, teams, 0u);
    }
    if lane == 0u && task < params.tasks {
        store(result_row * inner + column, inner - column, total);
    }
}
