// A sweep of attention's backward pass (attention_backward.wgsl), a tile of keys at a time.
// Dispatch: one workgroup for each 4 * DOWN rows of each head.
// Prelude:  see attention_tiles.wgsl; params.groups.

fn own_vec4(head: Head, of_values: bool, query: u32, vec_index: u32) -> vec4<f32> {
    if of_values {
        return pair_vec4(head, query, vec_index);
    }
    return query_vec4(head, query, vec_index);
}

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
    let blocks = ceil_div(params.queries, 4u * DOWN);
    let head = find_head(index / blocks);
    let first = (index % blocks) * 4u * DOWN;
    let query = first + 4u * down_of(thread);
    let across = thread % ACROSS;
    let keys = causal_keys(first, 4u * DOWN);

    var softmax = empty_softmax();
    var sums: Results;
    for (var key = keys.x; key < keys.y; key += 4u * ACROSS) {
        let masks = block_masks(head, first, key, thread);
        if MASKED && is_masked_out(masks, thread) {
            continue;
        }
        var weights = tile_products(head, false, first, key, thread);
        if TOTALS {
            softmax = with_tile(softmax, weights, masks, thread);
        } else {
            var changes: mat4x4<f32>;
            if SLOPES {
                changes = tile_products(head, true, first, key, thread);
            }
            for (var i = 0u; i < 4u; i++) { // unroll
                weights[i] = swept_weights(head, query + i, key + 4u * across, weights[i], changes[i], masks[i]);
            }
            sums = add_weighted(sums, head, weights, key, thread);
        }
    }

    if TOTALS {
        let totals = final_totals(softmax, thread);
        for (var i = 0u; i < 4u; i++) { // unroll
            sums[0][i] = vec4(log_total(softmax.highest[i], totals[i]));
        }
    }
    for (var i = 0u; i < 4u * RESULT_ITERATIONS; i++) {
        store_result(head, query + i % 4u, across + ACROSS * (i / 4u), sums[0][0]);
        sums = rotated(sums);
    }
}
