// Uses onnxruntime's C# binding, and prints what it gets: Client TASK MODEL ARGUMENT...
using System;
using System.Collections.Generic;
using System.Linq;
using Microsoft.ML.OnnxRuntime;
using Microsoft.ML.OnnxRuntime.Tensors;

string[] rest = args[2..];
using var session = new InferenceSession(args[1]);
using var options = new RunOptions();
switch (args[0])
{
    case "describe": Describe(); break;
    case "embed": Embed(); break;
    case "bind": Bind(); break;
    case "classify": Classify(); break;
    case "fail": Fail(); break;
    default: throw new ArgumentException(args[0]);
}

void Print(IEnumerable<float> numbers) => Console.WriteLine(string.Join(" ", numbers));

// MiniLM's inputs for the tokens in the arguments.
Dictionary<string, long[]> Sentence() => new()
{
    ["input_ids"] = rest.Select(long.Parse).ToArray(),
    ["attention_mask"] = rest.Select(_ => 1L).ToArray(),
    ["token_type_ids"] = new long[rest.Length],
};

void Describe()
{
    foreach (var (name, value) in session.InputMetadata.Concat(session.OutputMetadata))
    {
        var sizes = string.Join(",", value.Dimensions);
        var symbols = string.Join(",", value.SymbolicDimensions);
        Console.WriteLine($"{name} {value.ElementDataType} {sizes} {symbols}");
    }
    Console.WriteLine($"{session.ModelMetadata.ProducerName} {session.ModelMetadata.GraphName}");
}

void Embed()
{
    var inputs = Sentence().Select(input => NamedOnnxValue.CreateFromTensor(
        input.Key, new DenseTensor<long>(input.Value, [1, rest.Length])));
    using var outputs = session.Run(inputs.ToList());
    Print(outputs[0].AsTensor<float>());
}

// The output goes first to our own array, and then to memory that the library allocates.
void Bind()
{
    var name = session.OutputNames[0];
    var width = session.OutputMetadata[name].Dimensions[2];
    var states = new float[rest.Length * width];
    var inputs = Sentence().ToDictionary(
        input => input.Key,
        input => OrtValue.CreateTensorValueFromMemory(input.Value, [1, rest.Length]));
    using var output = OrtValue.CreateTensorValueFromMemory(states, [1, rest.Length, width]);
    using var binding = session.CreateIoBinding();
    foreach (var (key, value) in inputs) binding.BindInput(key, value);
    binding.BindOutput(name, output);
    binding.SynchronizeBoundInputs();
    session.RunWithBinding(options, binding);
    binding.SynchronizeBoundOutputs();
    Print(states);

    binding.ClearBoundOutputs();
    binding.BindOutputToDevice(name, OrtMemoryInfo.DefaultInstance);
    session.RunWithBinding(options, binding);
    using var outputs = binding.GetOutputValues();
    var place = Array.IndexOf(binding.GetOutputNames(), name);
    Print(outputs[place].GetTensorDataAsSpan<float>().ToArray());
    foreach (var value in inputs.Values) value.Dispose();
}

void Classify()
{
    var words = new DenseTensor<string>(rest, [rest.Length]);
    using var outputs = session.Run([NamedOnnxValue.CreateFromTensor("words", words)]);
    var maps = outputs[1].AsEnumerable<NamedOnnxValue>();
    foreach (var (label, map) in outputs[0].AsTensor<string>().Zip(maps))
    {
        var scores = map.AsDictionary<string, float>().Select(x => $"{x.Key}={x.Value}");
        Console.WriteLine($"{label} {string.Join(" ", scores)}");
    }
}

// Opens each file in the arguments, and then gives the model an input of the wrong rank.
void Fail()
{
    void Report(Func<IDisposable> attempt)
    {
        try
        {
            attempt().Dispose();
        }
        catch (OnnxRuntimeException error)
        {
            Console.WriteLine(error.Message.ReplaceLineEndings(" "));
        }
    }
    foreach (var path in rest) Report(() => new InferenceSession(path));
    var words = new DenseTensor<string>(new[] { "a" }, [1, 1]);
    Report(() => session.Run([NamedOnnxValue.CreateFromTensor("words", words)]));
}
