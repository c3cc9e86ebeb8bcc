// The gradients of attention, with each score computed again when needed and none stored. A thread owns one
// row and streams the other side's rows past it. The two sides are symmetric, so "query" and "key" here are
// the owned and the streamed side, which trade places when OWNS_KEYS.
//   TOTALS:    each row's log of the sum of exp(score)
//   otherwise: the sum of weight * value, or with SLOPES of weight * (pair . value - mean) * scale * key,
//              where weight = exp(score - total), and (total, mean) are those of the true query.
// Dispatch: one workgroup for each THREADS rows of each head.
// Prelude:  see attention_operands.wgsl; const THREADS, KEY_QUADS, VALUE_QUADS, RESULT_SIZE, RESULT_QUADS,
//           TOTALS, SLOPES, OWNS_KEYS, TRIANGULAR; fn load_pair, load_summary, store; params.groups.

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
    let matrix = index / blocks;
    let head = find_head(matrix);
    let first_row = (index % blocks) * THREADS;
    let own = min(first_row + thread, params.queries - 1u);
    let start = select(0u, first_row, TRIANGULAR && OWNS_KEYS);
    let end = select(params.keys, min(params.keys, first_row + THREADS), TRIANGULAR && !OWNS_KEYS);

    var q: array<vec4<f32>, KEY_QUADS>;
    for (var d = 0u; d < KEY_QUADS; d++) { // unroll
        q[d] = query_quad(head, own, d);
    }
    var pair: array<vec4<f32>, VALUE_QUADS>;
    for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
        let first = pair_matrix(matrix) + own * params.pair_row_stride + 4u * d * params.pair_stride;
        pair[d] = features(load_pair(first, params.pair_stride, VALUE_SIZE - 4u * d), VALUE_SIZE, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var sums: array<vec4<f32>, RESULT_QUADS>;

    for (var other = start; other < end; other++) {
        var products = vec4(0.0);
        for (var d = 0u; d < KEY_QUADS; d++) { // unroll
            products = fma(q[d], key_quad(head, other, d), products);
        }
        let bias = score_bias(head, own, other);
        let hidden = is_hidden(bias) || (TRIANGULAR && select(other > own, own > other, OWNS_KEYS));
        let score = select(quad_sum(products) + bias, LOWEST_F32, hidden);
        if TOTALS {
            let raised = max(highest, score);
            total = total * exp_f32(highest - raised) + select(exp_f32(score - raised), 0.0, hidden);
            highest = raised;
            continue;
        }
        let query = select(matrix * params.queries + own, matrix * params.keys + other, OWNS_KEYS);
        var weight = exp_f32(score - load_summary(2u * query));
        if SLOPES {
            products = vec4(0.0);
            for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
                products = fma(pair[d], value_quad(head, other, d), products);
            }
            weight *= (quad_sum(products) - load_summary(2u * query + 1u)) * scale();
        }
        weight = select(weight, 0.0, hidden);
        for (var d = 0u; d < RESULT_QUADS; d++) { // unroll
            if SLOPES {
                sums[d] = fma(vec4(weight), key_quad(head, other, d), sums[d]);
            } else {
                sums[d] = fma(vec4(weight), value_quad(head, other, d), sums[d]);
            }
        }
    }

    if first_row + thread >= params.queries {
        return;
    }
    if TOTALS {
        sums[0] = vec4(select(highest + log_f32(total), 0.0, eq_f32(total, 0.0)));
    }
    for (var d = 0u; d < RESULT_QUADS; d++) { // unroll
        store((matrix * params.queries + own) * RESULT_SIZE + 4u * d, RESULT_SIZE - 4u * d, sums[d]);
    }
}
