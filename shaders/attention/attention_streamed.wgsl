// Attention for many queries on software drivers, where barriers are dear. Each thread streams the keys past
// one query, holding a running maximum, sum and output, so the scores are never stored.
// Dispatch: one workgroup for each task (attention_tasks.wgsl) of THREADS queries of one head.
// Prelude:  see attention_operands.wgsl; const THREADS, KEY_QUADS; params.groups.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let task = find_task(flat_group(group, grid), THREADS);
    let head = find_head(task.family);
    let query = task.first + thread;
    let end = min(task.end, causal_keys(task.first, THREADS).y);

    var q: array<vec4<f32>, KEY_QUADS>;
    for (var d = 0u; d < KEY_QUADS; d++) { // unroll
        q[d] = query_quad(head, query, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var output: array<vec4<f32>, VALUE_QUADS>;

    for (var key = task.start; key < end; key++) {
        var products = vec4(0.0);
        for (var d = 0u; d < KEY_QUADS; d++) { // unroll
            products = fma(q[d], key_quad(head, key, d), products);
        }
        let seen = sight(head, query, key);
        let score = biased_scores(vec4(quad_sum(products)), seen);
        // The maximum rarely rises after the first few keys, so rescaling is rare too.
        if score.x > highest {
            let shrink = decay(highest - score).x;
            highest = score.x;
            total *= shrink;
            for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
                output[d] *= shrink;
            }
        }
        let weight = weights_of(score, vec4(highest), seen.hidden).xxxx;
        total += weight.x;
        for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
            output[d] = fma(weight, value_quad(head, key, d), output[d]);
        }
    }

    // A loop over a copy, so that the epilogue is inlined once and `output` stays in registers.
    var finished: array<vec4<f32>, VALUE_QUADS>;
    for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
        finished[d] = output[d];
    }
    for (var d = 0u; d < VALUE_QUADS; d++) {
        store_output(task, query, d, finished[d], highest, total);
    }
}
