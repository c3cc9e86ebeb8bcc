// Attention for many queries on software drivers, where barriers are slow. Each thread holds one query and
// loops over the keys with an online softmax (running maximum, sum and output), so scores are never stored.
// Dispatch: one workgroup for each task (attention_tasks.wgsl) of THREADS queries of one head.
// Prelude:  see attention_operands.wgsl; const THREADS, KEY_VEC4S; params.groups.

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

    var q: array<vec4<f32>, KEY_VEC4S>;
    for (var d = 0u; d < KEY_VEC4S; d++) { // unroll
        q[d] = query_vec4(head, query, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var output: array<vec4<f32>, VALUE_VEC4S>;

    for (var key = task.start; key < end; key++) {
        var products = vec4(0.0);
        for (var d = 0u; d < KEY_VEC4S; d++) { // unroll
            products = fma(q[d], key_vec4(head, key, d), products);
        }
        let mask = key_mask(head, query, key);
        let score = biased_scores(vec4(vec4_sum(products)), mask);
        // The maximum rarely rises after the first few keys, so rescaling is rare too.
        if score.x > highest {
            let rescale = decay(highest - score).x;
            highest = score.x;
            total *= rescale;
            for (var d = 0u; d < VALUE_VEC4S; d++) { // unroll
                output[d] *= rescale;
            }
        }
        let weight = weights_of(score, vec4(highest), mask.hidden).xxxx;
        total += weight.x;
        for (var d = 0u; d < VALUE_VEC4S; d++) { // unroll
            output[d] = fma(weight, value_vec4(head, key, d), output[d]);
        }
    }

    // A loop over a copy, so that the epilogue is inlined once and `output` stays in registers.
    var finished: array<vec4<f32>, VALUE_VEC4S>;
    for (var d = 0u; d < VALUE_VEC4S; d++) { // unroll
        finished[d] = output[d];
    }
    for (var d = 0u; d < VALUE_VEC4S; d++) {
        store_output(task, query, d, finished[d], highest, total);
    }
}
