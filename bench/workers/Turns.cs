// Times a text model through onnxruntime's C# binding: Turns MODEL THREADS BATCH TOKEN...
//
// It first prints the start of its output. Then each line of input gives the seconds of a turn, and
// is answered with the seconds of each call in it.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Threading;
using Microsoft.ML.OnnxRuntime;

using var options = new SessionOptions
{
    IntraOpNumThreads = int.Parse(args[1]),
    LogSeverityLevel = OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR,
};
using var session = new InferenceSession(args[0], options);
using var runOptions = new RunOptions();
long[] ids = args[3..].Select(long.Parse).ToArray();
long[] shape = [long.Parse(args[2]), ids.Length / long.Parse(args[2])];
string[] names = ["input_ids", "attention_mask", "token_type_ids"];
long[][] arrays = [ids, ids.Select(_ => 1L).ToArray(), new long[ids.Length]];

// As from Python, a call includes wrapping the inputs and releasing the outputs.
float[] Run(int kept)
{
    var inputs = Array.ConvertAll(arrays, x => OrtValue.CreateTensorValueFromMemory(x, shape));
    using var outputs = session.Run(runOptions, names, inputs, session.OutputNames);
    foreach (var input in inputs) input.Dispose();
    return outputs[0].GetTensorDataAsSpan<float>()[..kept].ToArray();
}

// Spinning threads would slow the engine whose turn is next.
void AnswerWhenIdle<T>(IEnumerable<T> numbers)
{
    var line = string.Join(" ", numbers);
    for (var i = 0; i < 200; ++i)
    {
        var before = Environment.CpuUsage.TotalTime;
        Thread.Sleep(10);
        if ((Environment.CpuUsage.TotalTime - before).TotalMilliseconds < 1) break;
    }
    Console.WriteLine(line);
}

AnswerWhenIdle(Run(384));
while (Console.ReadLine() is string request)
{
    var seconds = double.Parse(request);
    var times = new List<double>();
    Run(0);
    while (times.Sum() < seconds)
    {
        var start = Stopwatch.GetTimestamp();
        Run(0);
        times.Add(Stopwatch.GetElapsedTime(start).TotalSeconds);
    }
    AnswerWhenIdle(times);
}
