// What the two kernels for attention's gradients share. Each score is computed again when needed, and none is
// stored. A sweep owns rows of one side and streams the other side's past them. The two sides are symmetric,
// so "query" and "key" here are the owned and the streamed side, which trade places when OWNS_KEYS.
//   TOTALS:    each row's log of the sum of exp(score), or the lowest float if it sees nothing
//   otherwise: the sum of weight * value, or with SLOPES of weight * (pair . value - mean) * scale * key,
//              where weight = exp(score - total), and (total, mean) are those of the true query.
// Prelude:  see attention_operands.wgsl; const TOTALS, SLOPES, RESULT_SIZE; fn pair_matrix, load_pair,
//           summary_matrix, load_summary, store; their strides in params.

fn pair_quad(head: Head, query: u32, quad: u32) -> vec4<f32> {
    let start = pair_matrix(head.index) + min(query, params.queries - 1u) * params.pair_row_stride;
    return features(load_pair(start, params.pair_stride, VALUE_SIZE, inside(quad, VALUE_SIZE)), VALUE_SIZE, quad);
}

fn summed_quad(head: Head, key: u32, quad: u32) -> vec4<f32> {
    if SLOPES {
        return key_quad(head, key, quad);
    }
    return value_quad(head, key, quad);
}

// Of one query and four keys. `changes` are their `pair . value`.
fn swept_weights(head: Head, query: u32, first_key: u32, products: vec4<f32>, changes: vec4<f32>, seen: Sight) -> vec4<f32> {
    var totals: vec4<f32>;
    var means: vec4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        let row = select(min(query, params.queries - 1u), min(first_key + i, params.keys - 1u), OWNS_KEYS);
        let start = summary_matrix(head.index) + row * params.summary_row_stride;
        totals[i] = load_summary(start);
        means[i] = load_summary(start + params.summary_stride);
    }
    let weights = decay(biased_scores(products, seen) - totals);
    return select(select(weights, weights * (changes - means) * scale(), SLOPES), vec4(0.0), seen.hidden);
}

fn log_total(highest: f32, total: f32) -> f32 { return where_f32(iszero_f32(total), LOWEST_F32, highest + log_f32(total)); }

fn store_result(head: Head, query: u32, quad: u32, result: vec4<f32>) {
    if query < params.queries && 4u * quad < RESULT_SIZE {
        store((head.index * params.queries + query) * RESULT_SIZE + 4u * quad, RESULT_SIZE - 4u * quad, result);
    }
}
