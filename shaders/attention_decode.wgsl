// Attention for a few queries. A workgroup takes one query and one piece of the keys. By turns, each
// thread scores a key, and then sums a quad of the output over those keys. Hidden keys are never read,
// so the unused part of a cache costs little.
// Dispatch: one workgroup for each piece of each query.
// Result:   the output; or with SPLIT, for attention_merge.wgsl, each piece's unscaled output quads and
//           then a quad that starts with its maximum and its sum.
// Assumes:  VALUE_QUADS <= THREADS.
// Prelude:  see attention_operands.wgsl; const THREADS, KEY_QUADS, VALUE_QUADS, SPLIT;
//           params.groups, pieces, piece.

var<workgroup> q: array<vec4<f32>, KEY_QUADS>;
var<workgroup> scores: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = flat_group(group, grid);
    if index >= params.groups {
        return;
    }
    let row = index / params.pieces;
    let head = find_head(row / params.queries);
    let query = row % params.queries;
    let start = (index % params.pieces) * params.piece;
    let end = min(start + params.piece, select(params.keys, min(params.keys, query + 1u), CAUSAL));

    for (var d = thread; d < KEY_QUADS; d += THREADS) {
        q[d] = query_quad(head, query, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var output = vec4(0.0);

    for (var first = start; first < end; first += THREADS) {
        workgroupBarrier();
        var score = score_bias(head, query, first + thread);
        if !is_hidden(score) {
            var products = vec4(0.0);
            for (var d = 0u; d < KEY_QUADS; d++) { // unroll
                products = fma(q[d], key_quad(head, first + thread, d), products);
            }
            score += quad_sum(products);
        }
        scores[thread] = score;
        workgroupBarrier();

        let count = select(0u, min(THREADS, end - first), thread < VALUE_QUADS);
        for (var i = 0u; i < count; i++) {
            if !is_hidden(scores[i]) {
                let raised = max(highest, scores[i]);
                let shrink = exp_f32(highest - raised);
                let weight = exp_f32(scores[i] - raised);
                highest = raised;
                total = total * shrink + weight;
                output = output * shrink + weight * value_quad(head, first + i, thread);
            }
        }
    }

    if thread >= VALUE_QUADS {
        return;
    }
    if SPLIT {
        let first = 4u * index * (VALUE_QUADS + 1u);
        store(first + 4u * thread, 4u, output);
        if thread == 0u {
            store(first + 4u * VALUE_QUADS, 4u, vec4(highest, total, 0.0, 0.0));
        }
    } else {
        let share = select(1.0 / total, 0.0, eq_f32(total, 0.0));
        store(row * VALUE_SIZE + 4u * thread, VALUE_SIZE - 4u * thread, output * share);
    }
}
