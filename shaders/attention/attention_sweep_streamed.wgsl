// A sweep of attention's backward pass (attention_backward.wgsl) for software drivers, where barriers are
// slow. A thread holds a whole row, and loops over the keys.
// Dispatch: one workgroup for each THREADS rows of each head.
// Prelude:  const THREADS, KEY_VEC4S, VALUE_VEC4S, RESULT_VEC4S; params.groups.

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
    let blocks = ceil_div(params.queries, THREADS);
    let head = find_head(index / blocks);
    let first = (index % blocks) * THREADS;
    let query = first + thread;
    let keys = causal_keys(first, THREADS);

    var q: array<vec4<f32>, KEY_VEC4S>;
    for (var d = 0u; d < KEY_VEC4S; d++) { // unroll
        q[d] = query_vec4(head, query, d);
    }
    var pair: array<vec4<f32>, VALUE_VEC4S>;
    for (var d = 0u; d < VALUE_VEC4S; d++) { // unroll
        pair[d] = pair_vec4(head, query, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var sums: array<vec4<f32>, RESULT_VEC4S>;

    for (var key = keys.x; key < keys.y; key++) {
        var products = vec4(0.0);
        for (var d = 0u; d < KEY_VEC4S; d++) { // unroll
            products = fma(q[d], key_vec4(head, key, d), products);
        }
        let mask = key_mask(head, query, key);
        let product = vec4(vec4_sum(products));
        if TOTALS {
            let score = biased_scores(product, mask);
            let raised = max(highest, score.x);
            total = total * decay(vec4(highest - raised)).x + weights_of(score, vec4(raised), mask.hidden).x;
            highest = raised;
            continue;
        }
        var changes = vec4(0.0);
        if SLOPES {
            for (var d = 0u; d < VALUE_VEC4S; d++) { // unroll
                changes = fma(pair[d], value_vec4(head, key, d), changes);
            }
        }
        let weight = swept_weights(head, query, key, product, vec4(vec4_sum(changes)), mask).xxxx;
        for (var d = 0u; d < RESULT_VEC4S; d++) { // unroll
            sums[d] = fma(weight, summed_vec4(head, key, d), sums[d]);
        }
    }

    if TOTALS {
        sums[0] = vec4(log_total(highest, total));
    }
    for (var d = 0u; d < RESULT_VEC4S; d++) { // unroll
        store_result(head, query, d, sums[d]);
    }
}
