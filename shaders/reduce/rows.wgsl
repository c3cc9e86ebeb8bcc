// What softmax.wgsl and normalize.wgsl share with the kernels that run them: rows_whole.wgsl and
// rows_split.wgsl. A lane group (lane_group.wgsl) takes a span of a row, and strides along it in vec4s.
// Prelude:  const RAGGED (whether a row may end inside a vec4).
// Kernel:   const EMPTY_SUMMARY, and three functions, of which the first two give every lane the same result:
//           fn summarize(span) -> vec4<f32>, the statistics of the span;
//           fn merge(span, own: vec4<f32>) -> vec4<f32>, the statistics of all its lanes, combined;
//           fn finish(span, summary: vec4<f32>), which stores the span, given the statistics of its row.

struct Span {
    first: u32,  // the flat index of its first element
    length: u32, // zero for a lane group past the last row, which must still reach the barriers
    start: u32,  // where this thread starts,
    step: u32,   // and how far it strides
    thread: u32,
}

fn span_fold(span: Span, value: f32, stage: u32) -> f32 {
    return lane_group_fold(value, span.thread, span.start / 4u, 1u, stage);
}

// The vec4 that starts at `i` in the span.
fn span_load(span: Span, i: u32) -> vec4<f32> { return load(span.first + i, span.length - i); }

// `values`, which start at `i` in the span, with zeros past the span's end.
fn within(span: Span, i: u32, values: vec4<f32>) -> vec4<f32> {
    return select(vec4(0.0), values, vec4_lanes(select(4u, span.length - i, RAGGED)));
}
