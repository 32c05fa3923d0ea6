"""Users' classifiers, which name the strongest of a crop's red, green and blue."""

import onnx
import onnx.parser

_BODIES = {
    "logits": "y = Identity (mean)",
    "probabilities": "y = Softmax (mean)",
}


def write_classifier(path, port="float[N, 3, 12, 8]", body="logits"):
    axes = "[1, 2]" if port.endswith("3]") else "[2, 3]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 13]>
        colour ({port} x) => (float[N, 3] y) {{
            real = Cast <to = 1> (x)
            mean = ReduceMean <axes = {axes}, keepdims = 0> (real)
            {_BODIES[body]}
        }}""")
    onnx.save(model, path)
    return str(path)
