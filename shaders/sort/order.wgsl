// One pass of a stable merge sort of each row, which moves positions and leaves the values in place.
// The FIRST pass ranks each element within its run by counting. A later one joins two runs: each element
// finds by bisection how many of the other run precede it. A top-k keeps only the start of each new run.
// Dispatch: one thread for each element that is still a candidate.
// Prelude:  alias Elem; const THREADS, FIRST; fn precedes, load_value, load_order, store_one;
//           params.size (threads), length, candidates (that a row has), survivors (that it is left with),
//           run (the length of the sorted runs that the pass makes, or joins), kept (of each new run),
//           halvings (by which that is shorter than the run).

// Whether the element at `other` goes before `own`. Of equals, the one that came first does.
fn goes_before(row: u32, other: u32, own: Elem, came_first: bool) -> bool {
    let value = load_value(row + other);
    return select(precedes(value, own), !precedes(own, value), came_first);
}

fn store_if_kept(row_number: u32, run_start: u32, rank: u32, position: i32) {
    if rank < params.kept {
        store_one(row_number * params.survivors + (run_start >> params.halvings) + rank, position);
    }
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let element = flat_group(group, grid) * THREADS + thread;
    if element >= params.size {
        return;
    }
    let row_number = element / params.candidates;
    let place = element - row_number * params.candidates;
    let row = row_number * params.length;
    let start = place & ~(params.run - 1u);

    if FIRST {
        let own = load_value(element);
        var rank = 0u;
        for (var other = start; other < min(start + params.run, params.length); other++) {
            rank += u32(goes_before(row, other, own, other < place));
        }
        store_if_kept(row_number, start, rank, i32(place));
        return;
    }

    let position = load_order(element);
    let own = load_value(row + u32(position));
    let sibling = start ^ params.run;
    var low = sibling;
    var high = min(sibling + params.run, params.candidates);
    while low < high {
        let middle = (low + high) / 2u;
        if goes_before(row, u32(load_order(element - place + middle)), own, sibling < start) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    store_if_kept(row_number, min(start, sibling), (place - start) + (low - sibling), position);
}
