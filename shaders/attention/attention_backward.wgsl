// Shared by the two kernels of attention's backward pass, which recompute scores instead of storing them.
// A sweep holds rows of one side (queries, or keys if OWNS_KEYS) and loops over the other side. The two are
// symmetric, so here "query" always means the side that is held, and "key" the side that is looped over.
// Result:   with TOTALS, each row's logsumexp of its scores, or the lowest float if all are masked;
//           else the sum of weight * value, or with SLOPES of weight * (pair . value - mean) * scale * key,
//           where weight = exp(score - total), and (total, mean) are the summary of the true query.
// Prelude:  see attention_operands.wgsl; const TOTALS, SLOPES, RESULT_SIZE; fn pair_matrix, load_pair,
//           summary_matrix, load_summary, store; their strides in params.

fn pair_vec4(head: Head, query: u32, vec_index: u32) -> vec4<f32> {
    let start = pair_matrix(head.index) + min(query, params.queries - 1u) * params.pair_row_stride;
    let loaded = load_pair(start, params.pair_stride, VALUE_SIZE, inside(vec_index, VALUE_SIZE));
    return features(loaded, VALUE_SIZE, vec_index);
}

fn summed_vec4(head: Head, key: u32, vec_index: u32) -> vec4<f32> {
    if SLOPES {
        return key_vec4(head, key, vec_index);
    }
    return value_vec4(head, key, vec_index);
}

// The factors in the sum above, for one query and four keys. `changes` are their `pair . value`.
fn swept_weights(head: Head, query: u32, first_key: u32, products: vec4<f32>, changes: vec4<f32>, mask: KeyMask) -> vec4<f32> {
    var totals: vec4<f32>;
    var means: vec4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        let row = select(min(query, params.queries - 1u), min(first_key + i, params.keys - 1u), OWNS_KEYS);
        let start = summary_matrix(head.index) + row * params.summary_row_stride;
        totals[i] = load_summary(start);
        means[i] = load_summary(start + params.summary_stride);
    }
    let weights = decay(biased_scores(products, mask) - totals);
    return select(select(weights, weights * (changes - means) * scale(), SLOPES), vec4(0.0), mask.hidden);
}

fn log_total(highest: f32, total: f32) -> f32 { return where_f32(iszero_f32(total), LOWEST_F32, highest + log_f32(total)); }

fn store_result(head: Head, query: u32, vec_index: u32, result: vec4<f32>) {
    if query < params.queries && 4u * vec_index < RESULT_SIZE {
        store((head.index * params.queries + query) * RESULT_SIZE + 4u * vec_index, RESULT_SIZE - 4u * vec_index, result);
    }
}
