// Attention for many queries, a tile of keys at a time. An online softmax (running maximum, sum and output)
// means that scores are never stored. Tiles that causality or the mask hide are skipped.
// Dispatch: one workgroup for each task (attention_tasks.wgsl) of 4 * DOWN queries of one head.
// Prelude:  see attention_operands.wgsl and attention_tiles.wgsl; params.groups.

fn own_vec4(head: Head, of_values: bool, query: u32, vec_index: u32) -> vec4<f32> {
    return query_vec4(head, query, vec_index);
}
fn summed_vec4(head: Head, key: u32, vec_index: u32) -> vec4<f32> { return value_vec4(head, key, vec_index); }

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let task = find_task(flat_group(group, grid), 4u * DOWN);
    let head = find_head(task.family);
    let end = min(task.end, causal_keys(task.first, 4u * DOWN).y);

    var softmax = empty_softmax();
    var outputs: Results;
    for (var key = task.start; key < end; key += 4u * ACROSS) {
        let masks = block_masks(head, task.first, key, thread);
        if MASKED && is_masked_out(masks, thread) {
            continue;
        }
        softmax = with_tile(softmax, tile_products(head, false, task.first, key, thread), masks, thread);
        for (var t = 0u; t < RESULT_ITERATIONS; t++) { // unroll
            for (var i = 0u; i < 4u; i++) { // unroll
                outputs[t][i] *= softmax.rescale[i];
            }
        }
        outputs = add_weighted(outputs, head, softmax.weights, key, thread);
    }

    var highest = softmax.highest;
    var totals = final_totals(softmax, thread);
    for (var i = 0u; i < 4u * RESULT_ITERATIONS; i++) {
        let row = task.first + 4u * down_of(thread) + i % 4u;
        store_output(task, row, thread % ACROSS + ACROSS * (i / 4u), outputs[0][0], highest.x, totals.x);
        outputs = rotated(outputs);
        highest = highest.yzwx;
        totals = totals.yzwx;
    }
}
