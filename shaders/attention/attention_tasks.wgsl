// Divides attention's forward pass into tasks. A family is the result rows that read the same keys: one
// head's queries, or those of a group of heads. A task is a block of a family's rows, and one piece of the
// keys.
// Result:   the output; or with SPLIT, for attention_merge.wgsl, each piece's unscaled output vec4s and
//           then a vec4 that starts with its maximum and its sum.
// Prelude:  const SPLIT, VALUE_VEC4S; fn store; params.family_rows, pieces, piece, and the first_block
//           and first_row of this launch.

struct Task {
    family: u32,
    first: u32, // the block's first row, within the family
    piece: u32,
    start: u32, // the piece is keys [start, end)
    end: u32,
}

fn find_task(index: u32, block_rows: u32) -> Task {
    let blocks = ceil_div(params.family_rows, block_rows);
    let block = params.first_block + index / params.pieces;
    let piece = index % params.pieces;
    let start = piece * params.piece;
    return Task(block / blocks, (block % blocks) * block_rows, piece, start, min(start + params.piece, params.keys));
}

// `row` counts within the family. Rows and vec4s past the last are left out.
fn store_output(task: Task, row: u32, vec_index: u32, output: vec4<f32>, highest: f32, total: f32) {
    if row >= params.family_rows || vec_index >= VALUE_VEC4S {
        return;
    }
    let result_row = task.family * params.family_rows + row;
    if SPLIT {
        let first = 4u * ((result_row - params.first_row) * params.pieces + task.piece) * (VALUE_VEC4S + 1u);
        store(first + 4u * vec_index, 4u, output);
        if vec_index == 0u {
            store(first + 4u * VALUE_VEC4S, 4u, vec4(highest, total, 0.0, 0.0));
        }
    } else {
        store(result_row * VALUE_SIZE + 4u * vec_index, VALUE_SIZE - 4u * vec_index, averaged(output, total));
    }
}
