// One pass of a stable top-k of each row. It cuts a row's candidates into segments, and keeps the
// positions of the best k of each, in order. In the FIRST pass every element is a candidate.
// A bitonic merge sort does it, which drops the worse half of each merge once its runs hold k.
// Dispatch: one workgroup for each BLOCK slots, which are one segment or several short ones.
// Assumes:  BLOCK, params.segment and params.run are powers of two; k <= run <= segment <= BLOCK;
//           THREADS divides BLOCK.
// Prelude:  alias Key; const THREADS, BLOCK, FIRST; fn load_value, load_candidate, store_one, key_of (lower
//           is better), worst_key, is_lower; params.rows, length, k, segment, segments (in a row), run,
//           candidates (that a row has), survivors (that it is left with).

// With the worst key, this goes behind every real element.
const PADDING = 0xffffffffu;

var<workgroup> keys: array<Key, BLOCK>;
var<workgroup> positions: array<u32, BLOCK>;

// Leaves the better of two slots in `front`. Of equals, the one that came first is better.
fn put_in_order(front: u32, back: u32) {
    let front_key = keys[front];
    let back_key = keys[back];
    let front_position = positions[front];
    let back_position = positions[back];
    if select(is_lower(back_key, front_key), !is_lower(front_key, back_key), back_position < front_position) {
        keys[front] = back_key;
        keys[back] = front_key;
        positions[front] = back_position;
        positions[back] = front_position;
    }
}

// Every 2 * gap slots begin with a sorted run, and have another `gap` further on. This merges the two.
fn merge_runs(gap: u32, thread: u32) {
    let merges = BLOCK / (2u * gap);
    let run = min(gap, params.run);
    let kept = min(2u * gap, params.run);
    for (var reach = run; reach > 0u; reach >>= 1u) {
        // Pairing one run with the other reversed leaves the better half in front, as a bitonic sequence.
        let is_mirrored = reach == run;
        let pairs = select(kept / 2u, run, is_mirrored); // in each merge
        workgroupBarrier();
        for (var first = 0u; first < merges * pairs; first += THREADS) {
            let pair = first + thread;
            if pair < merges * pairs {
                let start = (pair >> firstTrailingBit(pairs)) * 2u * gap;
                let rank = pair & (pairs - 1u);
                let front = start + 2u * rank - (rank & (reach - 1u));
                put_in_order(front, select(front + reach, start + gap + run - 1u - rank, is_mirrored));
            }
        }
    }
}

struct Place { row: u32, segment: u32, rank: u32 }

fn place_of(block: u32, slot: u32) -> Place {
    let segment = block * (BLOCK / params.segment) + (slot >> firstTrailingBit(params.segment));
    return Place(segment / params.segments, segment % params.segments, slot & (params.segment - 1u));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let block = flat_group(group, grid);
    for (var first = 0u; first < BLOCK; first += THREADS) {
        let slot = first + thread;
        let place = place_of(block, slot);
        let candidate = place.segment * params.segment + place.rank;
        var key = worst_key();
        var position = PADDING;
        if place.row < params.rows && candidate < params.candidates {
            position = candidate;
            if !FIRST {
                position = u32(load_candidate(place.row * params.candidates + candidate));
            }
            key = key_of(load_value(place.row * params.length + position));
        }
        keys[slot] = key;
        positions[slot] = position;
    }

    for (var gap = 1u; gap < params.segment; gap <<= 1u) {
        merge_runs(gap, thread);
    }

    workgroupBarrier();
    for (var first = 0u; first < BLOCK; first += THREADS) {
        let slot = first + thread;
        let place = place_of(block, slot);
        if place.rank < params.k && positions[slot] != PADDING {
            let survivor = place.segment * params.k + place.rank;
            store_one(place.row * params.survivors + survivor, i32(positions[slot]));
        }
    }
}
