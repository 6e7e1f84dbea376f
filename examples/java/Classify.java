// Prints what a model gives for one row of numbers: Classify MODEL NUMBER...
//
// This is an ordinary program for the package com.microsoft.onnxruntime. It runs on Onward when
// -Donnxruntime.native.onnxruntime.path names the file that onward.compat.library_path() gives.

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.Map;

public class Classify {
  public static void main(String[] args) {
    if (args.length < 2) {
      System.err.println("usage: Classify MODEL NUMBER...");
      System.exit(2);
    }
    float[][] rows = new float[1][args.length - 1];
    for (int i = 1; i < args.length; i++) {
      rows[0][i - 1] = Float.parseFloat(args[i]);
    }

    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    try (OrtSession session = environment.createSession(args[0]);
        OnnxTensor input = OnnxTensor.createTensor(environment, rows);
        OrtSession.Result outputs =
            session.run(Map.of(session.getInputNames().iterator().next(), input))) {
      for (float score : ((float[][]) outputs.get(0).getValue())[0]) {
        System.out.print(score + " ");
      }
      System.out.println();
    } catch (OrtException error) {
      System.err.println("error: " + error.getMessage());
      System.exit(1);
    }
  }
}
