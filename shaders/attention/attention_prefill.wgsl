// Attention for many queries, a tile of keys at a time. It holds a running maximum, sum and output, so the
// scores are never stored. Tiles that causality or the mask hide are skipped.
// Dispatch: one workgroup for each task (attention_tasks.wgsl) of 4 * DOWN queries of one head.
// Prelude:  see attention_operands.wgsl and attention_tiles.wgsl; params.groups.

fn own_quad(head: Head, of_values: bool, query: u32, quad: u32) -> vec4<f32> { return query_quad(head, query, quad); }
fn summed_quad(head: Head, key: u32, quad: u32) -> vec4<f32> { return value_quad(head, key, quad); }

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
        let sights = block_sights(head, task.first, key, thread);
        if MASKED && is_masked_out(sights, thread) {
            continue;
        }
        softmax = with_tile(softmax, tile_products(head, false, task.first, key, thread), sights, thread);
        for (var t = 0u; t < RESULT_TURNS; t++) { // unroll
            for (var i = 0u; i < 4u; i++) { // unroll
                outputs[t][i] *= softmax.shrink[i];
            }
        }
        outputs = add_weighted(outputs, head, softmax.weights, key, thread);
    }

    var highest = softmax.highest;
    var totals = final_totals(softmax, thread);
    for (var i = 0u; i < 4u * RESULT_TURNS; i++) {
        let row = task.first + 4u * down_of(thread) + i % 4u;
        store_output(task, row, thread % ACROSS + ACROSS * (i / 4u), outputs[0][0], highest.x, totals.x);
        outputs = moved_up(outputs);
        highest = highest.yzwx;
        totals = totals.yzwx;
    }
}
