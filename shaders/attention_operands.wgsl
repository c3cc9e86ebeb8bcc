// What the attention kernels share: reading queries, keys, values and the mask at any strides.
// Prelude:  const KEY_SIZE, VALUE_SIZE, CAUSAL; fn load_q, load_k, load_v, q_matrix, k_matrix, v_matrix,
//           mask_matrix, mask_bias, scale; params.queries, keys and strides.

struct Head {
    q: u32, // where each matrix starts
    k: u32,
    v: u32,
    mask: u32,
}

fn find_head(index: u32) -> Head {
    return Head(q_matrix(index), k_matrix(index), v_matrix(index), mask_matrix(index));
}

// Features 4 * quad and the next three, with zeros past the head's size.

fn query_quad(head: Head, query: u32, quad: u32) -> vec4<f32> {
    let first = head.q + query * params.q_row_stride + 4u * quad * params.q_stride;
    return features(load_q(first, params.q_stride, KEY_SIZE - 4u * quad), KEY_SIZE, quad) * scale();
}

fn key_quad(head: Head, key: u32, quad: u32) -> vec4<f32> {
    let first = head.k + key * params.k_row_stride + 4u * quad * params.k_stride;
    return features(load_k(first, params.k_stride, KEY_SIZE - 4u * quad), KEY_SIZE, quad);
}

fn value_quad(head: Head, key: u32, quad: u32) -> vec4<f32> {
    let first = head.v + key * params.v_row_stride + 4u * quad * params.v_stride;
    return load_v(first, params.v_stride, VALUE_SIZE - 4u * quad);
}

fn features(values: vec4<f32>, size: u32, quad: u32) -> vec4<f32> {
    return select(vec4(0.0), values, quad_lanes(select(size - 4u * quad, 4u, size % 4u == 0u)));
}

// What to add to a score: -inf where the query must not see the key, or there is no such key.
fn score_bias(head: Head, query: u32, key: u32) -> f32 {
    let inside = min(key, params.keys - 1u);
    let bias = mask_bias(head.mask + query * params.mask_row_stride + inside * params.mask_stride);
    return select(bias, -infinity_f32(), key >= params.keys || (CAUSAL && key > query));
}

fn is_hidden(bias: f32) -> bool { return bitcast<u32>(bias) == 0xff800000u; }
