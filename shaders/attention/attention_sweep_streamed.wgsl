// A sweep of attention's backward pass (attention_backward.wgsl) for software drivers, where barriers are
// dear. A thread holds a whole row, and streams the keys past it.
// Dispatch: one workgroup for each THREADS rows of each head.
// Prelude:  const THREADS, KEY_QUADS, VALUE_QUADS, RESULT_QUADS; params.groups.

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

    var q: array<vec4<f32>, KEY_QUADS>;
    for (var d = 0u; d < KEY_QUADS; d++) { // unroll
        q[d] = query_quad(head, query, d);
    }
    var pair: array<vec4<f32>, VALUE_QUADS>;
    for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
        pair[d] = pair_quad(head, query, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var sums: array<vec4<f32>, RESULT_QUADS>;

    for (var key = keys.x; key < keys.y; key++) {
        var products = vec4(0.0);
        for (var d = 0u; d < KEY_QUADS; d++) { // unroll
            products = fma(q[d], key_quad(head, key, d), products);
        }
        let seen = sight(head, query, key);
        let product = vec4(quad_sum(products));
        if TOTALS {
            let score = biased_scores(product, seen);
            let raised = max(highest, score.x);
            total = total * decay(vec4(highest - raised)).x + weights_of(score, vec4(raised), seen.hidden).x;
            highest = raised;
            continue;
        }
        var changes = vec4(0.0);
        if SLOPES {
            for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
                changes = fma(pair[d], value_quad(head, key, d), changes);
            }
        }
        let weight = swept_weights(head, query, key, product, vec4(quad_sum(changes)), seen).xxxx;
        for (var d = 0u; d < RESULT_QUADS; d++) { // unroll
            sums[d] = fma(weight, summed_quad(head, key, d), sums[d]);
        }
    }

    if TOTALS {
        sums[0] = vec4(log_total(highest, total));
    }
    for (var d = 0u; d < RESULT_QUADS; d++) { // unroll
        store_result(head, query, d, sums[d]);
    }
}
