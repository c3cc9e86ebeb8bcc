"""A small random text encoder in ONNX, and the rankings that ONNX Runtime gives with one."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from system.demos.demo_helpers import save_tokenizer

# One layer of attention, so that padding changes the result unless it is masked.
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
encoder (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (float[batch, length, 16] last_hidden_state)
    <float hidden = {-10000}, int64[1] second = {1}>
{
    x = Gather(table, input_ids)
    keys = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(x, keys)
    wide_mask = Unsqueeze(attention_mask, second)
    visible = Cast<to = 9>(wide_mask)
    masked = Where(visible, scores, hidden)
    shares = Softmax(masked)
    last_hidden_state = MatMul(shares, x)
}
"""


def save_encoder(folder):
    model = onnx.parser.parse_model(GRAPH)
    table = np.random.default_rng(0).normal(0, 0.4, (64, 16)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model, folder / "onnx" / "model.onnx")
    return save_tokenizer(folder)


def reference_ranking(file, tokenizer, passages, query):
    """Every passage after its similarity, best first. Each text runs alone, with no padding."""
    session = onnxruntime.InferenceSession(file)

    def embed(text):
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    wanted = embed(query)
    return sorted(((float(embed(passage) @ wanted), passage) for passage in passages), reverse=True)
