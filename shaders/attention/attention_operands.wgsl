// What the attention kernels share: reading queries, keys, values and the mask at any strides.
// Prelude:  const KEY_SIZE, VALUE_SIZE, VEC4S_READ, STREAMED, CAUSAL; const OWNS_KEYS: whether queries and
//           keys are swapped (attention_backward.wgsl); fn load_q, load_k, load_v, q_matrix, k_matrix,
//           v_matrix, mask_matrix, mask_bits, scale; params.queries, keys, strides, and first_key: the
//           position of key 0 among the queries.

struct Head {
    index: u32,
    q: u32, // where each matrix starts
    k: u32,
    v: u32,
    mask: u32,
}

fn find_head(index: u32) -> Head {
    return Head(index, q_matrix(index), k_matrix(index), v_matrix(index), mask_matrix(index));
}

// Four features from 4 * vec_index, with zeros past the head's size. Rows are clamped to the last.

fn query_vec4(head: Head, query: u32, vec_index: u32) -> vec4<f32> {
    let start = head.q + min(query, params.queries - 1u) * params.q_row_stride;
    let loaded = load_q(start, params.q_stride, KEY_SIZE, inside(vec_index, KEY_SIZE));
    return features(loaded, KEY_SIZE, vec_index) * scale();
}

fn key_vec4(head: Head, key: u32, vec_index: u32) -> vec4<f32> {
    let start = head.k + min(key, params.keys - 1u) * params.k_row_stride;
    let loaded = load_k(start, params.k_stride, KEY_SIZE, inside(vec_index, KEY_SIZE));
    return features(loaded, KEY_SIZE, vec_index);
}

fn value_vec4(head: Head, key: u32, vec_index: u32) -> vec4<f32> {
    let start = head.v + min(key, params.keys - 1u) * params.v_row_stride;
    let loaded = load_v(start, params.v_stride, VALUE_SIZE, inside(vec_index, VALUE_SIZE));
    return features(loaded, VALUE_SIZE, vec_index);
}

// Kernels ask for whole multiples of VEC4S_READ vec4s, so a head of such a size needs no clamping.
fn is_whole(size: u32) -> bool { return size % (4u * VEC4S_READ) == 0u; }

fn inside(vec_index: u32, size: u32) -> u32 {
    return select(min(vec_index, (size - 1u) / 4u), vec_index, is_whole(size));
}

fn features(values: vec4<f32>, size: u32, vec_index: u32) -> vec4<f32> {
    if is_whole(size) {
        return values;
    }
    return select(vec4(0.0), values, 4u * vec_index + vec4(0u, 1u, 2u, 3u) < vec4(size));
}

// One query's mask for four keys. Fast math assumes that no float is infinite, so "hidden" is a bool,
// and a mask's -inf is only ever handled as bits.
struct KeyMask {
    hidden: vec4<bool>,
    bias: vec4<f32>, // to add to the other scores
}

const HIDDEN_BITS = 0xff800000u;

fn bool_mask_bits(seen: array<bool, 4>) -> vec4<u32> {
    return select(vec4(HIDDEN_BITS), vec4(0u), vec4(seen[0], seen[1], seen[2], seen[3]));
}

fn float_mask_bits(bias: vec4<f32>) -> vec4<u32> { return bitcast<vec4<u32>>(bias) | vec4(unseen_zero()); }

// The mask for the four keys from `first`, a multiple of 4; or if STREAMED, for that one key in every lane.
// Keys past the last are hidden.
fn key_mask(head: Head, query: u32, first: u32) -> KeyMask {
    let start = head.mask + min(query, params.queries - 1u) * params.mask_row_stride;
    let bits = mask_bits(start, min(first, params.keys - 1u));
    let keys = first + select(vec4(0u, 1u, 2u, 3u), vec4(0u), STREAMED);
    let places = keys + params.first_key;
    let too_late = select(places > vec4(query), vec4(query) > places, OWNS_KEYS) & vec4(CAUSAL);
    let masked = bits == vec4(HIDDEN_BITS);
    return KeyMask(masked | too_late | (keys >= vec4(params.keys)), bitcast<vec4<f32>>(select(bits, vec4(0u), masked)));
}

// The keys [x, y) that the causal mask allows any of `count` queries from `first`. x is a multiple of 4.
fn causal_keys(first: u32, count: u32) -> vec2<u32> {
    if CAUSAL && OWNS_KEYS {
        return vec2((max(first, params.first_key) - params.first_key) & ~3u, params.keys);
    }
    return vec2(0u, select(params.keys, min(params.keys, max(first + count, params.first_key) - params.first_key), CAUSAL));
}

// Hidden scores are the lowest finite float, so that they never raise a maximum.
fn biased_scores(products: vec4<f32>, mask: KeyMask) -> vec4<f32> {
    return select(products + mask.bias, vec4(LOWEST_F32), mask.hidden);
}

fn weights_of(scores: vec4<f32>, highest: vec4<f32>, hidden: vec4<bool>) -> vec4<f32> {
    return select(decay(scores - highest), vec4(0.0), hidden);
}
