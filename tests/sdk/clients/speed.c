// speed MODEL GPU_LAYERS OUTPUT PROMPT SINGLES ROUNDS THREADS
//
// Times what llama-bench does. Each round reads a prompt of that many tokens, and then takes
// SINGLES tokens one at a time, each from an empty context. It prints the seconds of both, and
// writes the logits of the prompt's last token and of each single one. The tokens are fixed.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loading.h"

// Keeps a row of logits for each batch, and returns the seconds.
static double decode(struct llama_context* context, llama_token* tokens, int batches, int size,
                     float* rows, size_t width) {
  llama_memory_clear(llama_get_memory(context), false);
  const int64_t began = ggml_time_us();
  for (int i = 0; i < batches; ++i) {
    require(llama_decode(context, llama_batch_get_one(tokens + i * size, size)) == 0, "decode");
    memcpy(rows + i * width, llama_get_logits_ith(context, -1), width * sizeof *rows);
  }
  return (double)(ggml_time_us() - began) / 1e6;
}

int main(int count, char** arguments) {
  require(count == 8, "read the arguments");
  const int prompt = atoi(arguments[4]), singles = atoi(arguments[5]);
  const int most = prompt > singles ? prompt : singles;
  ggml_time_init();
  struct llama_model* model = loadModel(arguments[1], atoi(arguments[2]));
  const size_t width = llama_vocab_n_tokens(llama_model_get_vocab(model));

  struct llama_context_params running = llama_context_default_params();
  running.n_ctx = running.n_batch = most;
  running.n_threads = running.n_threads_batch = atoi(arguments[7]);
  struct llama_context* context = llama_init_from_model(model, running);
  llama_token* tokens = calloc(most, sizeof *tokens);
  float* rows = calloc((1 + singles) * width, sizeof *rows);
  FILE* output = fopen(arguments[3], "wb");
  require(context && tokens && rows && output, "start");
  for (int i = 0; i < most; ++i) tokens[i] = (llama_token)((i + 1) * 2654435761U % width);

  for (int round = 0; round < atoi(arguments[6]); ++round) {
    const double reading = decode(context, tokens, 1, prompt, rows, width);
    const double writing = decode(context, tokens, singles, 1, rows + width, width);
    printf("%f %f\n", reading, writing);
    fwrite(rows, sizeof *rows, (1 + singles) * width, output);
  }
  free(rows);
  free(tokens);
  llama_free(context);
  llama_model_free(model);
  return fclose(output) == 0 ? 0 : 2;
}
