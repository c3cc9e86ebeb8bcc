// Copies words as they are, for `view(dtype)`. No element is decoded, so every NaN keeps its bits.
// Dispatch: by elementwise.wgsl, with WIDTH elements of the result to a word.
// Prelude:  source; result; alias Word, the result's type; params.first_word.

fn compute(i: u32) {
    result[i / WIDTH] = bitcast<Word>(source[u32(params.first_word) + i / WIDTH]);
}
