// Uses onnxruntime's Java binding, and prints what it gets: Client TASK MODEL ARGUMENT...

import ai.onnxruntime.NodeInfo;
import ai.onnxruntime.OnnxMap;
import ai.onnxruntime.OnnxSequence;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

public class Client {
  static final OrtEnvironment ENVIRONMENT = OrtEnvironment.getEnvironment();

  public static void main(String[] args) throws OrtException {
    String[] rest = Arrays.copyOfRange(args, 2, args.length);
    try (OrtSession session = ENVIRONMENT.createSession(args[1])) {
      switch (args[0]) {
        case "describe" -> describe(session);
        case "embed" -> embed(session, rest);
        case "bind" -> bind(session, rest);
        case "classify" -> classify(session, rest);
        case "fail" -> fail(session, rest);
        default -> throw new IllegalArgumentException(args[0]);
      }
    }
  }

  static void print(FloatBuffer numbers) {
    StringJoiner line = new StringJoiner(" ");
    while (numbers.hasRemaining()) {
      line.add(Float.toString(numbers.get()));
    }
    System.out.println(line);
  }

  /** Returns MiniLM's inputs for these tokens. */
  static Map<String, OnnxTensor> sentence(String[] tokens) throws OrtException {
    long[][] ids = {Arrays.stream(tokens).mapToLong(Long::parseLong).toArray()};
    long[][] ones = {Arrays.stream(tokens).mapToLong(token -> 1).toArray()};
    return Map.of(
        "input_ids", OnnxTensor.createTensor(ENVIRONMENT, ids),
        "attention_mask", OnnxTensor.createTensor(ENVIRONMENT, ones),
        "token_type_ids", OnnxTensor.createTensor(ENVIRONMENT, new long[1][tokens.length]));
  }

  static void describe(OrtSession session) throws OrtException {
    session.getInputInfo().values().forEach(System.out::println);
    session.getOutputInfo().values().forEach(System.out::println);
    System.out.println(session.getMetadata());
  }

  static void embed(OrtSession session, String[] tokens) throws OrtException {
    Map<String, OnnxTensor> inputs = sentence(tokens);
    try (OrtSession.Result outputs = session.run(inputs)) {
      print(((OnnxTensor) outputs.get(0)).getFloatBuffer());
    }
    OnnxValue.close(inputs);
  }

  /** This binding has no IoBinding, but it can pin an output to our own buffer. */
  static void bind(OrtSession session, String[] tokens) throws OrtException {
    NodeInfo described = session.getOutputInfo().values().iterator().next();
    int width = (int) ((TensorInfo) described.getInfo()).getShape()[2];
    ByteBuffer bytes = ByteBuffer.allocateDirect(Float.BYTES * tokens.length * width);
    FloatBuffer states = bytes.order(ByteOrder.nativeOrder()).asFloatBuffer();
    long[] shape = {1, tokens.length, width};
    Map<String, OnnxTensor> inputs = sentence(tokens);
    try (OnnxTensor output = OnnxTensor.createTensor(ENVIRONMENT, states, shape)) {
      session.run(inputs, Map.of(described.getName(), output)).close();
    }
    print(states);
    OnnxValue.close(inputs);
  }

  static void classify(OrtSession session, String[] words) throws OrtException {
    try (OnnxTensor input = OnnxTensor.createTensor(ENVIRONMENT, words);
        OrtSession.Result outputs = session.run(Map.of("words", input))) {
      String[] labels = (String[]) outputs.get(0).getValue();
      List<? extends OnnxValue> maps = ((OnnxSequence) outputs.get(1)).getValue();
      for (int i = 0; i < labels.length; i++) {
        StringJoiner line = new StringJoiner(" ").add(labels[i]);
        ((OnnxMap) maps.get(i)).getValue().forEach((key, value) -> line.add(key + "=" + value));
        System.out.println(line);
      }
      OnnxValue.close(maps);
    }
  }

  static void report(OrtException error) {
    System.out.println("[" + error.getCode() + "] " + error.getMessage().replace('\n', ' '));
  }

  /** Opens each of the files, and then gives the model an input of the wrong rank. */
  static void fail(OrtSession session, String[] paths) {
    for (String path : paths) {
      try {
        ENVIRONMENT.createSession(path).close();
      } catch (OrtException error) {
        report(error);
      }
    }
    try (OnnxTensor words = OnnxTensor.createTensor(ENVIRONMENT, new String[][] {{"a"}})) {
      session.run(Map.of("words", words)).close();
    } catch (OrtException error) {
      report(error);
    }
  }
}
