"""Run the export of examples/browser/ under Node.js, with onnxruntime-web."""

import json
import runpy
import subprocess
import unicodedata
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

BROWSER_DIRECTORY = Path(__file__).parent.parent / "examples" / "browser"
NODE_SCRIPT = """
import { readFileSync } from "node:fs";
import { loadClassifier } from "./classifier.js";

const readFile = (name) => readFileSync(`${process.argv[1]}/${name}`);
const classes = JSON.parse(readFile("classes.json"));
const classifyText = await loadClassifier(readFile("model.onnx"), classes);
const results = [];
for (const text of JSON.parse(readFile("texts.json"))) {
  results.push(await classifyText(text));
}
console.log(JSON.stringify(results));
"""
MULTISCRIPT_TEXTS = ["café élan", "привет мир", "영화 정말 좋다", "สวัสดีครับ 😀"]


@pytest.mark.skipif(
    not (BROWSER_DIRECTORY / "node_modules").is_dir(),
    reason="run npm install in examples/browser",
)
def test_browser_example_under_node_matches_python(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.syspath_prepend(BROWSER_DIRECTORY.parent)  # restores sys.path afterward
    script = runpy.run_path(BROWSER_DIRECTORY / "export_model.py")
    texts, labels = script["load_training_data"](corpus_path=None)
    compact = script["export_model"](
        texts[::2] + 5 * MULTISCRIPT_TEXTS,
        labels[::2] + 5 * ["french", "russian", "korean", "thai"],
        tmp_path,
    )
    test_texts = [
        *texts[1::2],
        *(unicodedata.normalize("NFD", text.upper()) for text in MULTISCRIPT_TEXTS),
        "",
        " sparse \t\n matrix\N{NO-BREAK SPACE}norm ",
    ]
    (tmp_path / "texts.json").write_text(json.dumps(test_texts))
    output = subprocess.check_output(
        ["node", "--input-type=module", "--eval", NODE_SCRIPT, tmp_path],
        cwd=BROWSER_DIRECTORY,
    )
    results = json.loads(output)
    assert [row["label"] for row in results] == compact.predict(test_texts).tolist()
    assert_allclose(
        [row["ranking"][0]["probability"] for row in results],
        compact.predict_proba(test_texts).max(axis=1),
        atol=1e-4,
    )
