"""Transcribe with ENGINE FOLDER PRECISION THREADS RECORDING. Prints the seconds and the words."""

import sys
import time

if __name__ == "__main__":
    engine, folder, precision, threads, recording = sys.argv[1:]
    if engine == "onward":
        import onward.genai

        options = onward.SessionOptions(intra_op_num_threads=int(threads))
        quantize = "int8" if precision == "int8" else None
        model = onward.genai.load(folder, quantize=quantize, options=options)
        start = time.perf_counter()
        segments = model.transcribe(recording, timestamps=True)
    else:
        import faster_whisper

        peer = faster_whisper.WhisperModel(
            folder, "cpu", compute_type=precision, cpu_threads=int(threads)
        )
        start = time.perf_counter()
        segments, _ = peer.transcribe(recording, beam_size=1, condition_on_previous_text=False)
    words = sum(len(segment.text.split()) for segment in segments)
    print(time.perf_counter() - start, words)
