// Classify text with a model from termweight's to_onnx, in a browser or in Node.js.
import * as ort from "onnxruntime-web";

// Threads need cross-origin isolation, and one message gains nothing from them.
ort.env.wasm.numThreads = 1;

/**
 * Load `model`, a URL or bytes, whose probabilities have the columns `classes`.
 * Return a function from a text to its label and its classes, most probable first.
 */
export async function loadClassifier(model, classes) {
  const session = await ort.InferenceSession.create(model);
  const [labelName, probabilityName] = session.outputNames;
  return async function classifyText(text) {
    // The model was trained on NFC text, and ONNX cannot normalize.
    const input = new ort.Tensor("string", [text.normalize("NFC")], [1]);
    const outputs = await session.run({ text: input });
    const probabilities = outputs[probabilityName].data;
    const ranking = classes
      .map((label, index) => ({ label, probability: probabilities[index] }))
      .toSorted((left, right) => right.probability - left.probability);
    return { label: outputs[labelName].data[0], ranking };
  };
}
