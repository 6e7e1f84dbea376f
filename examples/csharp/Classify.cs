// Prints what a model gives for one row of numbers: Classify MODEL NUMBER...
//
// This is an ordinary program for the package Microsoft.ML.OnnxRuntime.Managed. It runs on Onward
// with the package Onward.Native, or with the folder of onward.compat.library_path() in
// LD_LIBRARY_PATH.
using System;
using System.Globalization;
using System.Linq;
using Microsoft.ML.OnnxRuntime;

if (args.Length < 2)
{
    Console.Error.WriteLine("usage: Classify MODEL NUMBER...");
    return 2;
}
CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
float[] row = args[1..].Select(float.Parse).ToArray();

try
{
    using var session = new InferenceSession(args[0]);
    using var input = OrtValue.CreateTensorValueFromMemory(row, [1, row.Length]);
    using var options = new RunOptions();
    using var outputs = session.Run(options, session.InputNames, [input], session.OutputNames);
    Console.WriteLine(string.Join(" ", outputs[0].GetTensorDataAsSpan<float>().ToArray()));
    return 0;
}
catch (OnnxRuntimeException error)
{
    Console.Error.WriteLine($"error: {error.Message}");
    return 1;
}
